"""Images of spectra, label images and maps."""
