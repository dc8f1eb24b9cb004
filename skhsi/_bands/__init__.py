"""The numerics of band grouping: proximities, the partition and the features."""
