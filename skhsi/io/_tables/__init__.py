"""Tables of spectra and lab sheets."""
