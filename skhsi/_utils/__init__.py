"""Plumbing that knows nothing of spectra: types, memory, messages and atomic writes."""
