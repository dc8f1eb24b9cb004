"""Tables of spectra, and labs' sheets of traits or classes.

``reader`` takes a file through these steps: ``cells`` splits it into text, ``layouts`` and
``header`` find the bands, and ``summaries`` refuses rows that are not samples. The result is a
``SpectralTable``, which is a ``Sheet`` with spectra. ``join`` attaches the targets to it.
"""
