"""A model of fine bands, rearranged to predict straight from the coarse bands of a scene.

Restoring the fine bands is an affine map, and so is interpolating them. Both fold into the matrices
that read those bands, so a pixel costs about what it does in a model of the scene's own bands.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral.novelty import Novelty, bin_means
from skhsi._spectral.resampling import Reconstruction
from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral_model import has_class_novelty
from skhsi._utils.typing import Bools, Floats
from skhsi._views.folding import folded_chains
from skhsi._views.maps import Embedding
from skhsi._views.steps import Chain
from skhsi._views.views import Support


def can_fold(estimator: Any) -> bool:
    """Whether this is one of skhsi's estimators, with only the default views."""
    if type(estimator) not in (MultitaskGPRegressor, LpMKLClassifier):
        return False
    support = estimator._model.support
    are_default = all(isinstance(view, Chain) for view in support.views.transformers)
    return are_default and support.spectra is not None


def folded_estimator(estimator: Any, reconstruction: Reconstruction) -> Any:
    """A copy whose predictions for coarse spectra are the estimator's for their reconstruction."""
    model, embedding = estimator._model, _embedding(reconstruction)
    views, features, spectra = model.support
    views = replace(views, transformers=folded_chains(views.transformers, embedding))
    # The features stay those of the fine spectra. The coarse ones only serve as typical inputs.
    model = replace(model, support=Support(views, features, spectra @ reconstruction.response.T))
    if (network := getattr(model, "network", None)) is not None:
        inputs = folded_chains(network.inputs, embedding)
        model = replace(model, network=replace(network, inputs=inputs))
    twin = _taking(estimator, len(embedding.centre))
    twin._model = model
    return twin


def folded_novelty(
    estimator: Any, summary: TrainingSummary, reconstruction: Reconstruction, weights: Any
) -> Callable[[Floats], Bools]:
    """A function that says which coarse spectra are unlike the training set.

    A classifier judges their reconstruction within its classes. Otherwise the ``summary`` judges
    their interpolation by the ``weights``.
    """
    if has_class_novelty(estimator):
        novelty = estimator._class_novelty
        to_bins = _embedding(reconstruction).then(lambda X: bin_means(X[:, novelty.bands]))
        twin = _taking(estimator, len(to_bins.offset))
        twin._class_novelty = replace(novelty, bands=np.arange(len(to_bins.offset)))
        return _UnlikeClasses(to_bins, twin)

    novelty, centre = summary.novelty, reconstruction.centre
    matrix = weights.toarray()[summary.quiet].T
    standardised = Embedding(
        centre, matrix / novelty.scale, (centre @ matrix - novelty.mean) / novelty.scale
    )
    # Lengths and projections are the same in an orthonormal basis of the space that those span.
    basis = np.linalg.qr(np.vstack([standardised.offset, standardised.matrix]).T).Q
    zeros = np.zeros(basis.shape[1])
    in_basis = replace(novelty, mean=zeros, scale=zeros + 1, axes=basis.T @ novelty.axes)
    return _UnlikeSummary(standardised.times(basis), in_basis)


@dataclass(frozen=True)
class _UnlikeClasses:
    to_bins: Embedding
    classifier: LpMKLClassifier

    def __call__(self, coarse: Floats) -> Bools:
        return self.classifier.novelty_score(self.to_bins(coarse)) > 1


@dataclass(frozen=True)
class _UnlikeSummary:
    to_basis: Embedding
    novelty: Novelty

    def __call__(self, coarse: Floats) -> Bools:
        return self.novelty.is_unlike(self.to_basis(coarse))


def _embedding(reconstruction: Reconstruction) -> Embedding:
    return Embedding(reconstruction.centre, reconstruction.slope, reconstruction.mean)


def _taking(estimator: Any, n_columns: int) -> Any:
    """A shallow copy of a fitted estimator that takes an array of so many columns."""
    twin = copy(estimator)
    twin.n_features_in_ = n_columns
    vars(twin).pop("feature_names_in_", None)
    return twin
