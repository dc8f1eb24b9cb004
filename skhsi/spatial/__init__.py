"""Use a pixel's surroundings: as features, and to smooth a map along the scene's own edges."""

from skhsi.spatial._classifier import SpatialClassifier
from skhsi.spatial._local_means import LocalMeans, cube_to_samples
from skhsi.spatial._walker import RandomWalker

__all__ = ["LocalMeans", "RandomWalker", "SpatialClassifier", "cube_to_samples"]
