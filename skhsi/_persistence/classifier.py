"""The stored state of a fitted classifier."""

from typing import Any

from skhsi._mkl.calibration import Calibration
from skhsi._mkl.expansion import Expansion, Logits
from skhsi._mkl.normalization import NormalizedKernel
from skhsi._mkl.svm import SVMs
from skhsi._persistence.values import State, read_support, write_support


def write_classifier(classifier: Any) -> State:
    expansion: Expansion | Logits = classifier.expansion_
    state = {
        "basis": write_support(expansion.support),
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
    support = read_support(state["basis"])
    kernels = [NormalizedKernel(t["kernel"], t["factor"], t["spherical"]) for t in state["terms"]]
    if "coefficients" in state:
        classifier.expansion_ = Logits(support, kernels, state["coefficients"], state["intercept"])
        return
    svms, stored = SVMs(state["multipliers"], state["intercepts"]), state["calibration"]
    calibration = stored and Calibration(stored["slope"], stored["power"])
    classifier.expansion_ = Expansion(
        support, kernels, state["support_classes"], svms, state["order"], calibration
    )
