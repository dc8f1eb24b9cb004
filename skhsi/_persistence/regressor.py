"""The stored state of a fitted regressor. An exact posterior is computed again on loading."""

from dataclasses import replace
from typing import Any

import numpy as np

from skhsi._gp.likelihood import Cells
from skhsi._gp.model import Model
from skhsi._gp.network import Network
from skhsi._gp.observations import Observations
from skhsi._gp.posterior import Posterior, TrainingFit, exact_posterior
from skhsi._gp.predictive import PredictiveDistribution
from skhsi._gp.task_matrices import Factors
from skhsi._gp.warp import Warp
from skhsi._persistence.values import Spectra, State, read_support, write_support
from skhsi._utils.groups import likely_replicates

# A dict maps each name in the file to the name of the field. In a tuple, the two are the same.
_WARP = {
    "centre": "centre",
    "spread": "spread",
    "skew": "skew",
    "mean": "warped_mean",
    "sd": "warped_sd",
    "constant": "constant",
}
_OBSERVATIONS = "censored", "shift", "noise_scale", "stated_noise", "added_noise"
_NETWORK = "inputs", "biases", "limits", "coefficients", "coupling"
_PREDICTIVE = {
    "scale": "scale",
    "dof": "dof",
    "usual_sd": "typical_sd",
    "bounds": "bounds",
    "doubt": "shrinkage",
    "bounded_deviation": "bounded_deviation",
}


def write_regressor(gp: Any) -> State:
    """The state of the regressor's fitted model.

    Some stored names differ from the fields of ``Model``: "origin" is ``row_of_given``, "samples"
    is ``replicates``, "basis" is ``support``, "errors" is ``predictive``, and "held_out" is
    ``refit_predictions``.
    """
    model: Model = gp._model
    predictive, posterior, fit = model.predictive, model.posterior, model.fit
    # A sparse model from an earlier format may hold spectra besides its support. Omit those.
    spectra = model.spectra if model.support.spectra is None else model.support.spectra
    state = {
        "spectra": Spectra(spectra),
        "traits": model.Y,
        "origin": model.row_of_given,
        "samples": model.replicates,
        "basis": write_support(model.support),
        "factors": None if model.factors is None else list(model.factors),
        "mean_variance": posterior.mean_variance,
        "warp": {key: getattr(predictive.warp, name) for key, name in _WARP.items()},
        "errors": {key: getattr(predictive, name) for key, name in _PREDICTIVE.items()},
        "held_out": model.refit_predictions,
    }
    # Store only the fields of the observations that differ from their defaults.
    plain = Observations.plain(fit.observations.values)
    for name in _OBSERVATIONS:
        if (getattr(fit.observations, name) != getattr(plain, name)).any():
            state[name] = getattr(fit.observations, name)
    if model.network is not None:
        network = {key: getattr(model.network, key) for key in _NETWORK}
        network["weights"] = [W.astype(np.float16) for W in model.network.weights]
        state["network"] = network
        if model.is_exact:  # Computing these again would need the network's folds.
            state["solved"] = [posterior.alpha, fit.alpha]
    if not model.is_exact:  # Its posterior depends on training spectra that are not stored.
        state["sparse"] = {
            "root": posterior.root[np.tri(len(posterior.root), dtype=bool)],
            "weights": posterior.alpha,
            "residuals": fit.alpha,
            "precisions": fit.precisions,
            "log_likelihood": fit.log_likelihood,
        }
    return state


def read_regressor(gp: Any, state: State) -> None:
    """Give the regressor the fitted model that :func:`write_regressor` stored.

    The regressor's parameters and public attributes must already be set.
    """
    warp = Warp(**{name: state["warp"][key] for key, name in _WARP.items()})
    stored = {name: state["errors"][key] for key, name in _PREDICTIVE.items()}
    support, Y = read_support(state["basis"]), state["traits"]
    B = np.concatenate([gp.task_covariances_, gp.noise_covariance_[None]])
    known = {name: state[name] for name in _OBSERVATIONS if state.get(name) is not None}
    observations = replace(Observations.plain(warp.forward(Y)), **known)
    mean_variance = state["mean_variance"]
    if sparse := state.get("sparse"):
        cells = Cells(np.ones(sparse["weights"].shape, dtype=bool))
        root = np.zeros((len(cells), len(cells)), order="F")
        root[np.tri(len(cells), dtype=bool)] = sparse["root"]
        posterior = Posterior(B, mean_variance, cells, root, sparse["weights"])
        fit = TrainingFit(
            observations, sparse["residuals"], sparse["precisions"], sparse["log_likelihood"]
        )
    else:
        grams = support.views.grams(gp.kernels_, support.features)
        posterior, fit = exact_posterior(grams, B, mean_variance, observations)
        if solved := state.get("solved"):
            posterior, fit = replace(posterior, alpha=solved[0]), replace(fit, alpha=solved[1])
    replicates = state.get("samples")
    if replicates is None:  # Formats 1 and 2 do not store them.
        replicates = np.arange(len(Y))
        if not sparse:
            replicates = likely_replicates(state["spectra"], Y, support.features)
    gp.network_weights_ = state.get("network", {}).get("coefficients", np.zeros(Y.shape[1])).copy()
    gp._model = Model(
        network=_network(state["network"]) if "network" in state else None,
        support=support,
        kernels=gp.kernels_,
        factors=state["factors"] and Factors(*state["factors"]),
        posterior=posterior,
        predictive=PredictiveDistribution(warp, **stored),
        spectra=state["spectra"],
        Y=Y,
        fit=fit,
        row_of_given=state["origin"],
        replicates=replicates,
        refit_predictions=state.get("held_out"),
        is_exact=not sparse,
        is_robust=gp.outliers == "robust",
        rank=gp.rank_,
    )


def _network(stored: dict[str, Any]) -> Network:
    """The network, with its weights back in the single precision that it computes in."""
    weights = [W.astype(np.float32) for W in stored["weights"]]
    return Network(weights=weights, **{key: stored[key] for key in _NETWORK})
