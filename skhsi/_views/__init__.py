"""Kernels on views of the spectra, as both estimators use them.

A term is a kernel on a view, and a view is the form of the data that the kernel sees.

terms          the ``kernels`` parameter, and the terms that it stands for
defaults       the terms of ``kernels=None``, and ``prior``, the prior on their variances
steps, maps    what a default view is a chain of: steps learn, and maps are what they learned
covariates     the columns of a data frame that are not its spectrum
views          fitting the views, also those that learn from y, and a model's support
grams          kernel matrices and their gradients, for a fit
precomputed    the same for new rows, arranged for speed
folding        views of fine bands, rearranged to read the coarse bands of a scene
"""
