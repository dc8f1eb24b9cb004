"""The files that spectrometers write, one or a folder of them."""
