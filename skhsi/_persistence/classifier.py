"""The stored state of a fitted classifier."""

from typing import Any

from skhsi._mkl.model import RidgeModel, ScaledKernel, SVMModel
from skhsi._mkl.probabilities import PairwiseCoupling
from skhsi._mkl.svm import SVMs
from skhsi._persistence.values import State, read_support, write_support


def write_classifier(classifier: Any) -> State:
    """The state of the classifier's ridge regression or SVMs.

    "basis" is the stored name of the support, and "calibration" that of the pairwise coupling.
    """
    model: SVMModel | RidgeModel = classifier._model
    state = {
        "basis": write_support(model.support),
        "terms": [
            {"kernel": term.kernel, "factor": term.factor, "spherical": term.spherical}
            for term in model.kernels
        ],
    }
    if isinstance(model, RidgeModel):
        return state | {"coefficients": model.coefficients, "intercept": model.intercept}
    coupling = model.coupling
    return state | {
        "support_classes": model.y,
        "multipliers": model.svms.alpha,
        "intercepts": model.svms.intercept,
        "order": model.order,
        "calibration": coupling and {"slope": coupling.slope, "power": coupling.power},
    }


def read_classifier(classifier: Any, state: State) -> None:
    """Give the classifier the fitted model that :func:`write_classifier` stored."""
    support = read_support(state["basis"])
    kernels = [ScaledKernel(t["kernel"], t["factor"], t["spherical"]) for t in state["terms"]]
    if "coefficients" in state:
        classifier._model = RidgeModel(support, kernels, state["coefficients"], state["intercept"])
        return
    svms, stored = SVMs(state["multipliers"], state["intercepts"]), state["calibration"]
    coupling = stored and PairwiseCoupling(stored["slope"], stored["power"])
    classifier._model = SVMModel(
        support, kernels, state["support_classes"], svms, state["order"], coupling
    )
