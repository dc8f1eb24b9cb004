"""Tables of spectra, and labs' sheets of traits or classes.

``reader`` takes a file through these steps: ``cells`` splits it, ``layouts`` and ``header`` find
the bands, and ``summaries`` finds rows that are not samples. ``join`` attaches the targets.
"""
