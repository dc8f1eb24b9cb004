"""The stored state of a fitted regressor. An exact posterior is computed again on loading."""

from typing import Any

import numpy as np

from skhsi._gp.errors import Errors
from skhsi._gp.likelihood import Cells
from skhsi._gp.model import Model
from skhsi._gp.posterior import Posterior, TrainingFit, exact_posterior
from skhsi._gp.warp import Warp
from skhsi._persistence.values import Spectra, State, read_support, write_support
from skhsi._utils.groups import likely_replicates


def write_regressor(gp: Any) -> State:
    model: Model = gp._model
    errors, warp, posterior, fit = model.errors, model.errors.warp, model.posterior, model.fit
    state = {
        "spectra": Spectra(model.X if model.support.spectra is None else model.support.spectra),
        "traits": model.Y,
        "origin": model.origin,
        "samples": model.samples,
        "basis": write_support(model.support),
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
    support, Y, mean_variance = (
        read_support(state["basis"]),
        state["traits"],
        state["mean_variance"],
    )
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
        grams = support.views.grams(gp.kernels_, support.features)
        posterior, fit = exact_posterior(grams, B, mean_variance, Z, added)
    samples = state.get("samples")
    if samples is None:  # Formats 1 and 2 do not store them.
        samples = (
            np.arange(len(Y))
            if sparse
            else likely_replicates(state["spectra"], Y, support.features)
        )
    gp._model = Model(
        X=state["spectra"],
        Y=Y,
        origin=state["origin"],
        samples=samples,
        exact=not sparse,
        support=support,
        kernels=gp.kernels_,
        posterior=posterior,
        fit=fit,
        errors=errors,
        held_out=state.get("held_out"),
        rank=gp.rank_,
        robust=gp.outliers == "robust",
    )
