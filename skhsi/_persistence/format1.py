"""The migration from format 1, which stored the attributes of every class, private ones too.

The decoder builds an object's attributes before the object itself. A private class of format 1 is
left as a plain dict, which the migration of its owner then reads. An estimator's state is converted
to format 2, and then goes through that format's migration.
"""

from typing import Any

import numpy as np
from scipy import linalg

from skhsi._persistence.format2 import Migration, OldSummary
from skhsi._persistence.layouts import LAYOUTS
from skhsi._persistence.values import State
from skhsi._spectral.units import nanometres_per_unit
from skhsi._views import maps

_CLASSES_LEFT_AS_DICTS = (
    "Calibration Cells Errors Expansion Model NormalizedKernel Novelty Posterior TrainingFit "
    "Views Warp"
)
_RENAMED = {
    "n_features_in_": "n_features",
    "feature_names_in_": "feature_names",
    "log_marginal_likelihood_value_": "log_marginal_likelihood",
    "_sklearn_output_config": "output",
}


def migrated(name: str, old: State, format2: Migration) -> Any:
    """The object that format 1 stored with these attributes."""
    if name in _CLASSES_LEFT_AS_DICTS.split():
        return old
    if name in _VIEWS:
        return _built("Chain", steps=_VIEWS[name](old))
    if "length_scale" in old:
        return _built(name, length_scale=old["length_scale"], bounds=old["length_scale_bounds"])
    fitted = {key: value for key, value in old.items() if key.strip("_") != key}
    state = {_RENAMED.get(key, key.strip("_")): value for key, value in fitted.items()}
    state["parameters"] = {key: value for key, value in old.items() if key not in fitted}
    if "_model" in old:
        state["model"] = _regressor(old["_model"])
        state["summary"] = OldSummary(old["_model"]["X"])
    elif "novelty" in state:
        state["summary"] = _summary(state["novelty"])
    if "expansion_" in old:
        state["model"] = _classifier(old["expansion_"], old["calibration_"])
    if name == "SpectralResampler" and "target_" in old:
        unit = nanometres_per_unit(np.asarray(old["target"], dtype=np.float64))
        widths = np.full(len(old["target_"]), unit)
        state["fwhm"] = None if old["fwhm"] is None else widths * old["fwhm"]
    return format2.built(name, state)


def _built(name: str, /, **state: Any) -> Any:
    return LAYOUTS[name].read(state)


def _whitened_view(old: State) -> list[maps.Map]:
    steps: list[maps.Map] = [maps.StandardNormalVariate()] if old["snv"] else []
    if old["slope"] is not None:
        steps.append(maps.Slope(old["slope"]))
    return [*steps, maps.Whitening(old["mean_"], old["scale_"], old["axes_"], old["gains_"])]


def _spectral_view(old: State) -> list[maps.Map]:
    n_bands = old["components_"].shape[1]
    steps: list[maps.Map] = [
        maps.Columns(np.arange(n_bands) + old["block"] * n_bands),
        maps.Affine(0.0, old["components_"].T),
    ]
    if old["brightness"] != "mixed":
        steps.append(maps.Shape(0.01, old["brightness"] == "apart"))
    return [*steps, maps.Affine(old["mean_"], old["projection_"] / old["scale_"][:, None])]


def _on_columns(old: State) -> list[maps.Map]:
    return [maps.Columns(old["columns"]), *old["transformer_"].maps_]


def _if_fitted(steps_of: Any) -> Any:
    """Wrap a function that converts a view, so that an unfitted view gives no steps.

    ``OnColumns`` stored an unfitted view beside its fitted copy. Only the copy is needed.
    """
    return lambda old: steps_of(old) if any(key.endswith("_") for key in old) else []


_VIEWS = {
    "WhitenedView": _if_fitted(_whitened_view),
    "SpectralView": _if_fitted(_spectral_view),
    "OnColumns": _if_fitted(_on_columns),
}


def _basis(views: State) -> State:
    return {"names": views["names"], "views": views["transformers"], "view_of_term": views["index"]}


def _regressor(model: State) -> State:
    errors, posterior, fit = model["errors"], model["posterior"], model["fit"]
    warp = errors["warp"] | {"constant": errors["warp"]["spread"] == 0}
    ones = np.ones(len(warp["spread"]))
    state = {
        "spectra": model["X"],
        "traits": model["Y"],
        "origin": model["origin"],
        "basis": _basis(model["views"]),
        "mean_variance": posterior["mean_variance"],
        "warp": warp | {"mean": warp["bent_mean"], "sd": warp["bent_sd"]},
        "errors": {key: errors[key] for key in ("scale", "dof", "usual_sd")}
        | {"bounds": np.outer([-np.inf, np.inf], ones), "doubt": 0 * ones},
    }
    if model["exact"]:
        state["basis"]["spectra"] = model["X"]
        return state
    state["basis"]["features"] = model["views"]["training"]
    state["sparse"] = fit | {
        "root": posterior["root"][np.tri(len(posterior["root"]), dtype=bool)],
        "weights": posterior["alpha"],
        "residuals": fit["alpha"],
    }
    return state


def _classifier(expansion: State, calibration: State | None) -> State:
    return {
        "basis": _basis(expansion["views"]) | {"features": expansion["views"]["training"]},
        "terms": expansion["kernels"],
        "support_classes": expansion["y"],
        "multipliers": expansion["alpha"],
        "intercepts": expansion["intercept"],
        "order": expansion["order"],
        "calibration": calibration,
    }


def _summary(novelty: State) -> OldSummary:
    """Synthetic spectra with exactly the mean and the covariance of the training spectra.

    The file holds only the novelty model, but the migration from format 2 starts from spectra.
    """
    axes = novelty["axes"]
    # The stored axis with the eigenvalue λ has the squared length λ / (λ + ridge). So these factors
    # have the squared lengths λ / ridge. The ridge was not stored, but the bands were standardised,
    # so the λ add up to the number of bands that vary. That fixes the scale of the factors.
    factors = axes / np.sqrt(1 - (axes**2).sum(axis=0))
    variance = (factors**2).sum(axis=1)
    varies = variance > 1e-6 * variance.max()
    factors[~varies] = 0
    factors *= np.sqrt(varies.sum() / (variance.sum() or 1.0))
    n = factors.shape[1] + 50
    noise = np.random.RandomState(0).standard_normal((n, factors.shape[1]))
    scores = linalg.qr(noise - noise.mean(axis=0), mode="economic")[0] * np.sqrt(n)
    spectra = novelty["mean"] + scores @ factors.T * novelty["scale"]
    return OldSummary(spectra, novelty["limit"])
