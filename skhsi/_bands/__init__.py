"""Band groups: the partition and its features, the transformer, and the selector."""
