"""Wavelengths, bands, noise, and the summary of a training set."""
