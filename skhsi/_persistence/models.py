"""The state of the two predictors. What follows from the spectra is worked out again on loading."""

from typing import Any

import numpy as np

from skhsi._gp.errors import Errors
from skhsi._gp.likelihood import Cells
from skhsi._gp.model import Model
from skhsi._gp.posterior import Posterior, TrainingFit, exact_posterior
from skhsi._gp.warp import Warp
from skhsi._mkl.calibration import Calibration
from skhsi._mkl.expansion import Expansion, Logits
from skhsi._mkl.normalization import NormalizedKernel
from skhsi._mkl.svm import SVMs
from skhsi._persistence.values import Spectra, State
from skhsi._utils.groups import likely_replicates
from skhsi._views.views import Basis, Views


def write_regressor(gp: Any) -> State:
    model: Model = gp._model
    errors, warp, posterior, fit = model.errors, model.errors.warp, model.posterior, model.fit
    state = {
        "spectra": Spectra(model.X if model.basis.spectra is None else model.basis.spectra),
        "traits": model.Y,
        "origin": model.origin,
        "samples": model.samples,
        "basis": _write_basis(model.basis),
        "mean_variance": posterior.mean_variance,
        "warp": {
            "centre": warp.centre,
            "spread": warp.spread,
            "skew": warp.skew,
            "mean": warp.warped_mean,
            "sd": warp.warped_sd,
            "constant": warp.constant,
        },
        "errors": {
            "scale": errors.scale,
            "dof": errors.dof,
            "usual_sd": errors.usual_sd,
            "bounds": errors.bounds,
            "doubt": errors.doubt,
            "bounded_deviation": errors.bounded_deviation,
        },
        "added_noise": fit.added_noise,
        "held_out": model.held_out,
    }
    if not model.exact:  # Its posterior rests on samples that it does not keep.
        state["sparse"] = {
            "root": posterior.root[np.tri(len(posterior.root), dtype=bool)],
            "weights": posterior.alpha,
            "residuals": fit.alpha,
            "precisions": fit.precisions,
            "log_likelihood": fit.log_likelihood,
        }
    return state


def read_regressor(gp: Any, state: State) -> None:
    warp = Warp(
        *(state["warp"][key] for key in ("centre", "spread", "skew", "mean", "sd", "constant"))
    )
    errors = Errors(warp, **{"bounded_deviation": False} | state["errors"])
    basis, Y, mean_variance = _read_basis(state["basis"]), state["traits"], state["mean_variance"]
    B, Z = np.concatenate([gp.task_covariances_, gp.noise_covariance_[None]]), warp.forward(Y)
    added = state.get("added_noise")
    if sparse := state.get("sparse"):
        cells = Cells(np.ones(sparse["weights"].shape, dtype=bool))
        root = np.zeros((len(cells), len(cells)), order="F")
        root[np.tri(len(cells), dtype=bool)] = sparse["root"]
        posterior = Posterior(B, mean_variance, cells, root, sparse["weights"])
        fit = TrainingFit(
            Z, sparse["residuals"], sparse["precisions"], sparse["log_likelihood"], added
        )
    else:
        grams = basis.views.grams(gp.kernels_, basis.features)
        posterior, fit = exact_posterior(grams, B, mean_variance, Z, added)
    samples = state.get("samples")
    if samples is None:  # Formats 1 and 2 do not store them.
        samples = (
            np.arange(len(Y)) if sparse else likely_replicates(state["spectra"], Y, basis.features)
        )
    gp._model = Model(
        X=state["spectra"],
        Y=Y,
        origin=state["origin"],
        samples=samples,
        exact=not sparse,
        basis=basis,
        kernels=gp.kernels_,
        posterior=posterior,
        fit=fit,
        errors=errors,
        held_out=state.get("held_out"),
        rank=gp.rank_,
        robust=gp.outliers == "robust",
    )


def write_classifier(classifier: Any) -> State:
    expansion: Expansion | Logits = classifier.expansion_
    state = {
        "basis": _write_basis(expansion.basis),
        "terms": [
            {"kernel": term.kernel, "factor": term.factor, "spherical": term.spherical}
            for term in expansion.kernels
        ],
    }
    if isinstance(expansion, Logits):
        return state | {"coefficients": expansion.coefficients, "intercept": expansion.intercept}
    calibration = expansion.calibration
    return state | {
        "support_classes": expansion.y,
        "multipliers": expansion.svms.alpha,
        "intercepts": expansion.svms.intercept,
        "order": expansion.order,
        "calibration": calibration and {"slope": calibration.slope, "power": calibration.power},
    }


def read_classifier(classifier: Any, state: State) -> None:
    basis = _read_basis(state["basis"])
    kernels = [NormalizedKernel(t["kernel"], t["factor"], t["spherical"]) for t in state["terms"]]
    if "coefficients" in state:
        classifier.expansion_ = Logits(basis, kernels, state["coefficients"], state["intercept"])
        return
    svms, stored = SVMs(state["multipliers"], state["intercepts"]), state["calibration"]
    calibration = stored and Calibration(stored["slope"], stored["power"])
    classifier.expansion_ = Expansion(
        basis, kernels, state["support_classes"], svms, state["order"], calibration
    )


def _write_basis(basis: Basis) -> State:
    views = basis.views
    state = {"names": views.names, "views": views.transformers, "view_of_term": views.index}
    state["windows"] = [list(window) for window in views.windows]
    if basis.spectra is None:
        return state | {"features": basis.features}
    return state | {"spectra": Spectra(basis.spectra)}


def _read_basis(state: State) -> Basis:
    views = Views(state["names"], state["views"], state["view_of_term"], state.get("windows", ()))
    return (
        Basis.of(views, state["spectra"]) if "spectra" in state else Basis(views, state["features"])
    )
