"""The named state that a model file holds for each class of skhsi.

The names to the left of each colon are the format. The attributes to the right, and the classes'
modules, may change freely. A parameter or a field that a file lacks takes its default.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skhsi import kernels
from skhsi._bands.selector import BandGroupSelector
from skhsi._bands.transformer import BandGroupTransformer
from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._mkl.uncertainty import SetThresholds
from skhsi._persistence.classifier import read_classifier, write_classifier
from skhsi._persistence.regressor import read_regressor, write_regressor
from skhsi._persistence.values import Spectra, State
from skhsi._spectral.detector import SpectralNoveltyDetector
from skhsi._spectral.fingerprints import Fingerprints
from skhsi._spectral.novelty import ClassMetric, ClassNovelty, Novelty, Tail
from skhsi._spectral.summary import Levels, TrainingSummary
from skhsi._spectral_model import SpectralModel
from skhsi._views import maps
from skhsi._views.covariates import Covariates
from skhsi._views.steps import Chain, Whiten
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover
from skhsi.spatial import LocalMeans, RandomWalker


@dataclass(frozen=True)
class Layout:
    """How one class becomes a state, and comes back from it."""

    kind: type
    write: Callable[[Any], State]
    read: Callable[[State], Any]


def _record(kind: type, **fields: str) -> Layout:
    """For a class whose constructor takes all of its state."""
    return Layout(
        kind,
        lambda value: {key: getattr(value, name) for key, name in fields.items()},
        lambda state: kind(**{name: state[key] for key, name in fields.items() if key in state}),
    )


_INPUT = {
    "n_features": "n_features_in_",
    "feature_names": "feature_names_in_",
    "summary": "training_summary_",
    "output_summary": "output_summary_",
    "covariates": "_covariates",
    "suspects": "_suspects",
    "noise_bands": "noise_bands_",
    "target_range": "target_range_",
    "output": "_sklearn_output_config",  # What set_output chose.
}


def _estimator(
    kind: Any,
    fitted: Mapping[str, str] = {},
    model: tuple[Callable[[Any], State], Callable[[Any, State], None]] | None = None,
) -> Layout:
    """Its parameters, its ``fitted`` attributes, and what the pair ``model`` writes and reads."""
    attributes = {**_INPUT, **fitted}

    def write(value: Any) -> State:
        own = vars(value)
        state = {"parameters": value.get_params(deep=False)}
        state |= {key: own[name] for key, name in attributes.items() if name in own}
        if model and "summary" in state:
            state["model"] = model[0](value)
        return state

    def read(state: State) -> Any:
        value = kind(**state["parameters"])
        vars(value).update({name: state[key] for key, name in attributes.items() if key in state})
        if model and "model" in state:
            model[1](value, state["model"])
        return value

    return Layout(kind, write, read)


def _write_chain(chain: Chain) -> State:
    if (spectra := getattr(chain, "spectra_", None)) is None:
        return {"steps": list(getattr(chain, "maps_", chain.steps))}
    return {"steps": list(chain.steps), "spectra": Spectra(spectra)}


def _read_chain(state: State) -> Chain:
    steps = state["steps"]
    return Chain(steps).fit(state["spectra"]) if "spectra" in state else Chain.of(steps)


def _write_affine(step: maps.Affine) -> State:
    mostly_zero = np.ndim(step.factors) == 2 and np.mean(step.factors == 0) > 0.5
    factors = sparse.csr_array(step.factors) if mostly_zero else step.factors
    return {"centre": step.centre, "factors": factors}


def _read_affine(state: State) -> maps.Affine:
    factors = state["factors"]
    return maps.Affine(state["centre"], factors.toarray() if sparse.issparse(factors) else factors)


_KERNELS = "Correlation Linear Matern32 NeuralNetwork SpectralAngle SquaredExponential"

LAYOUTS: dict[str, Layout] = {
    **{
        name: _record(
            getattr(kernels, name), length_scale="length_scale", bounds="length_scale_bounds"
        )
        for name in _KERNELS.split()
    },
    # The steps of default views.
    "Chain": Layout(Chain, _write_chain, _read_chain),
    "Affine": Layout(maps.Affine, _write_affine, _read_affine),
    "BoundedSNV": _record(maps.BoundedSNV, centre="centre", radius="radius"),
    "Columns": _record(maps.Columns, positions="positions"),
    "Covariates": _record(Covariates, positions="positions", levels="levels", means="means"),
    "OneHot": _record(maps.OneHot, n_levels="n_levels"),
    "Bins": _record(maps.Bins, n_features="n_features", n_bins="n_bins"),
    "Shape": _record(maps.Shape, dark="dark", with_brightness="with_brightness"),
    "Slope": _record(maps.Slope, width="width"),
    "StandardNormalVariate": _record(maps.StandardNormalVariate),
    "Whiten": _record(
        Whiten,
        shrinkage="shrinkage",
        standardise="standardise",
        n_windows="n_windows",
        least_scale="least_scale",
    ),
    "Whitening": _record(
        maps.Whitening, centre="centre", scale="scale", axes="axes", gains="gains"
    ),
    # What is remembered of the training spectra.
    "TrainingSummary": _record(
        TrainingSummary,
        count="count",
        measured="measured",
        mean="mean",
        quiet="quiet",
        novelty="novelty",
        residual_sd="residual_sd",
        residual_correlation="residual_correlation",
        clipped="clipped",
        constant="constant",
        levels="levels",
    ),
    "Novelty": _record(
        Novelty, mean="mean", scale="scale", axes="axes", variances="variances", limit="limit"
    ),
    "Levels": _record(
        Levels, dark="dark", typical="typical", bright="bright", peak="peak", are_bytes="are_bytes"
    ),
    "Fingerprints": _record(Fingerprints, salt="salt", step="step", bits="bits"),
    "LocalMeans": _estimator(LocalMeans),
    "RandomWalker": _estimator(RandomWalker, {"components": "components_"}),
    "SNV": _estimator(SNV),
    "SavitzkyGolay": _estimator(SavitzkyGolay),
    "ContinuumRemoval": _estimator(ContinuumRemoval),
    "WaterBandRemover": _estimator(
        WaterBandRemover, {"wavelengths": "wavelengths_", "unit": "unit_", "kept": "kept_"}
    ),
    "SpectralResampler": _estimator(
        SpectralResampler,
        {
            "wavelengths": "wavelengths_",
            "unit": "unit_",
            "target": "target_",
            "fwhm": "fwhm_",
            "weights": "weights_",
        },
    ),
    "BandGroupTransformer": _estimator(
        BandGroupTransformer,
        {
            "labels": "labels_",
            "n_groups": "n_groups_",
            "components": "components_",
            "mean": "mean_",
            "scale": "scale_",
            "wavelength_ranges": "wavelength_ranges_",
        },
    ),
    "BandGroupSelector": _estimator(
        BandGroupSelector,
        {
            "band_groups": "band_groups_",
            "are_classes": "are_classes_",
            "ranking": "ranking_",
            "n_kept": "n_kept_",
            "scores": "scores_",
            "support": "support_",
            "band_ranges": "band_ranges_",
            "wavelength_ranges": "wavelength_ranges_",
        },
    ),
    "SpectralModel": _estimator(
        SpectralModel,
        {
            "estimator": "estimator_",
            "wavelengths": "wavelengths_",
            "unit": "unit_",
            "n_samples": "n_samples_",
            "target_names": "target_names_",
            "training_places": "training_places_",
            "training_samples": "training_samples_",
            "fingerprints": "fingerprints_",
            "scene_summary": "scene_summary_",
            "walker": "walker_",
            "covariate_range": "covariate_range_",
        },
    ),
    "MultitaskGPRegressor": _estimator(
        MultitaskGPRegressor,
        {
            "rank": "rank_",
            "task_shape": "_task_shape",
            "target_names": "target_names_",
            "kernel_names": "kernel_names_",
            "kernels": "kernels_",
            "task_covariances": "task_covariances_",
            "noise_covariance": "noise_covariance_",
            "task_correlations": "task_correlations_",
            "log_marginal_likelihood": "log_marginal_likelihood_value_",
            "n_inducing": "n_inducing_",
        },
        (write_regressor, read_regressor),
    ),
    "Tail": _record(Tail, values="values", surprises="surprises", scale="scale"),
    "ClassMetric": _record(ClassMetric, centre="centre", whitening="whitening", means="means"),
    "ClassNovelty": _record(ClassNovelty, bands="bands", metric="metric", tails="tails"),
    "SpectralNoveltyDetector": _estimator(
        SpectralNoveltyDetector, {"class_novelty": "_class_novelty", "offset": "offset_"}
    ),
    "SetThresholds": _record(SetThresholds, quantiles="quantiles"),
    "LpMKLClassifier": _estimator(
        LpMKLClassifier,
        {
            "classes": "classes_",
            "C": "C_",
            "weights": "weights_",
            "kernel_names": "kernel_names_",
            "kernels": "kernels_",
            "width_scores": "width_scores_",
            "support": "support_",
            "n_inducing": "n_inducing_",
            "objective": "objective_",
            "duality_gap": "duality_gap_",
            "n_iter": "n_iter_",
            "class_novelty": "_class_novelty",
            "set_thresholds": "_set_thresholds",
        },
        (write_classifier, read_classifier),
    ),
}
NAMES = {layout.kind: name for name, layout in LAYOUTS.items()}
