"""Images of spectra, label images and maps.

``formats`` lists the file formats, each of which has a module that gives a ``Raster`` of stored
numbers. ``scene`` turns a raster into spectra, and ``layers`` turns one into labels or covariates.
"""
