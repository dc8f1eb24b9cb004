"""Points and polygons."""
