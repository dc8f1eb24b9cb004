"""Which samples of a table a model was trained on, and its training set for the peers."""

import numpy as np
import pandas as pd

from skhsi._apply.predictor import Predictor
from skhsi._spectral.fingerprints import Fingerprints, rounding_of
from skhsi._spectral_model import entry
from skhsi._training_record import is_recorded, named_values, support_spectra
from skhsi._utils.log import note
from skhsi._utils.typing import Bools, Floats
from skhsi._views.covariates import covariates_of
from skhsi.campaigns._training.groups import recognised
from skhsi.campaigns._training.samples import TrainingSet, labels_of


def trained_on(
    predictor: Predictor, samples: TrainingSet, observed: Floats, declared: bool
) -> Bools:
    """Samples with a training spectrum, or with a training sample's identifier and value.

    ``declared`` says whether the caller named the column of identifiers.
    """
    seen, knows_all = _has_training_spectrum(predictor, samples, observed)
    if (record := predictor.training_samples) is None:
        if not knows_all:
            note(
                "This model does not know all its training spectra, so make sure that none is here."
            )
        return seen
    seen |= [is_recorded(record, scans).any() for scans in samples.digests]
    if samples.has_traits or declared:  # Names such as oak_1 recur, always with their class.
        known = is_recorded(record, named_values(samples.ids, labels_of(samples.y)))
        seen |= recognised(samples.ids, samples.y, known, declared).any(axis=1)
    return seen


def training_set(predictor: Predictor, samples: TrainingSet) -> TrainingSet | None:
    """What the model learned from, if all of that is its support."""
    if (support := (predictor.training_samples or {}).get("support")) is None:
        return None
    X, y, covariates = support_spectra(predictor.final), support["y"], support["covariates"]
    assert X is not None
    return TrainingSet(
        X[support["rows"]],
        pd.DataFrame(y) if samples.has_traits else y,
        samples.bands,
        groups=support["groups"],
        covariates=covariates and pd.DataFrame(covariates),
    )


def _has_training_spectrum(
    predictor: Predictor, samples: TrainingSet, observed: Floats
) -> tuple[Bools, bool]:
    """Which samples have one but for rounding, and whether the model knows all that it had."""
    final = predictor.final
    if (fingerprints := predictor.fingerprints) is not None:
        knows_all = len(fingerprints.bits) == entry(predictor.model).n_samples_
        return fingerprints.match(predictor.after_band_steps(observed)), knows_all
    if (support := support_spectra(final)) is None:
        return np.zeros(len(observed), dtype=bool), False

    def inputs(spectra: Floats) -> Floats:
        X = np.asarray(predictor.transform(spectra, samples.covariates))
        return covariates_of(final).spectra(X).astype(float)

    # The support holds what the earlier steps made of the spectra, and they can magnify rounding.
    noise = np.random.default_rng(0).normal(0, rounding_of(observed), observed.shape)
    spectra = inputs(observed)
    rounding = np.median(np.sqrt(np.mean((inputs(observed + noise) - spectra) ** 2, axis=1)))
    # A classifier's support may lack some of its samples, even if it is exact.
    knows_all = predictor.classes is None and final.n_inducing_ is None
    return Fingerprints.of(support, rounding).match(spectra), knows_all
