"""Which samples of a table a model was trained on, and its training set for the peers."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from skhsi._apply.predictor import Predictor
from skhsi._estimators.wrappers import entry_summary
from skhsi._spectral.summary import MOST_SPECTRA, TrainingSummary
from skhsi._utils.log import note
from skhsi._utils.typing import Bools, Floats
from skhsi.campaigns._training.groups import named_values
from skhsi.campaigns._training.samples import TrainingSet

# Saving again moves a value by less than these shares of the spectra's level and of their spread.
_OF_THE_LEVEL, _OF_THE_SPREAD = 3e-4, 0.02


def trained_on(predictor: Predictor, samples: TrainingSet, observed: Floats, by_id: bool) -> Bools:
    """Samples with a training scan or, ``by_id``, with a training sample's name and lab value."""
    summary, record = predictor.summary, predictor.training_samples
    if summary and summary.is_made_up:  # In format 1, only the regressor inside keeps real spectra.
        summary = entry_summary(getattr(predictor.model, "estimator_", predictor.model))
    keeps_all = summary and not summary.is_made_up and len(summary.spectra) <= MOST_SPECTRA / 2
    if record is None and (not keeps_all or getattr(predictor.final, "n_inducing_", None)):
        note("This model may not keep all its training spectra, so make sure that none is here.")
    seen = _near(summary, observed) if summary else np.zeros(len(observed), bool)
    if record is not None:
        scans = set(record["digests"].tolist())
        seen |= [not scans.isdisjoint(map(int, own)) for own in samples.digests]
    if record is not None and by_id:
        known = set(named_values(record["ids"], record["y"]).flat) - {None}
        seen |= [not known.isdisjoint(own) for own in named_values(samples.ids, samples.y)]
    return seen


def training_set(predictor: Predictor, samples: TrainingSet) -> TrainingSet | None:
    """What the model learned from, if it keeps all of that at the bands of these samples."""
    if (record := predictor.training_samples) is None:
        return None
    X, y, covariates = record["spectra"].spectra, record["y"], record["covariates"]
    if X.shape != (len(record["ids"]), samples.X.shape[1]):
        return None
    training = TrainingSet(
        X,
        pd.DataFrame(y) if samples.has_traits else y,
        samples.bands,
        groups=record["groups"],
        covariates=covariates and pd.DataFrame(covariates),
    )
    return training.screened(predictor.model)


def _near(summary: TrainingSummary, spectra: Floats) -> Bools:
    known = np.nan_to_num(summary.spectra)
    reach = min(_OF_THE_LEVEL * np.abs(known).mean(), _OF_THE_SPREAD * known.std(axis=0).mean())
    return np.isfinite(KDTree(known).query(spectra, p=np.inf, distance_upper_bound=reach)[0])
