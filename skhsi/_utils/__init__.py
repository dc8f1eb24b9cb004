"""Helpers that need no knowledge of spectra: linear algebra, folds, memory, threads and files."""
