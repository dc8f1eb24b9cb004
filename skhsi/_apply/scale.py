"""Tell whether new spectra are on the scale of a model's training spectra."""

from typing import NamedTuple

import numpy as np

from skhsi._utils.log import note
from skhsi._utils.typing import Floats

# Shade, water and canopies differ from leaves by up to this; units differ by ten or more.
_TOLERANCE = 4.0
_DECLARED_TOLERANCE = 20.0
_MOST_REFLECTANCE = 1.5
_REMEDY = (
    "If both are reflectance, give the value that means 100% in {name} with --scale (such as 1, "
    "100 or 10000), and in the training data with --model-scale."
)


class Levels(NamedTuple):
    """The mean absolute value of a dark, a typical and a bright spectrum."""

    dark: float
    typical: float
    bright: float

    @classmethod
    def of(cls, spectra: Floats) -> "Levels":
        return cls(*np.quantile(np.abs(spectra).mean(axis=1), [0.02, 0.5, 0.98]).tolist())

    def admit(self, new: "Levels", factor: float, tolerance: float = _TOLERANCE) -> bool:
        """Whether new spectra times ``factor`` could be on this scale."""
        not_too_bright = new.typical * factor <= self.bright * tolerance
        return not_too_bright and new.bright * factor >= self.dark / tolerance

    def could_be_percent(self) -> bool:
        return _MOST_REFLECTANCE < self.typical <= 100

    def __str__(self) -> str:
        return f"about {self.typical:.3g}"


def scale_factor(
    trained: Levels | None,
    trained_scale: float | None,
    new: Levels,
    new_scale: float | None,
    stored_scale: float | None,
    name: str,
) -> float:
    """What to multiply the new spectra by, if that is clear. Otherwise an error.

    A scale is the declared value of a perfect reflector. ``stored_scale`` is that of a scene's
    stored values, on which a model may have been fitted directly.
    """
    if trained_scale and new_scale:
        factor = trained_scale / new_scale
        # A scale that gives no reflectance is itself in doubt: a gain may lead to percent.
        brightest = max(new.typical / new_scale, trained.typical / trained_scale if trained else 0)
        tolerance = _DECLARED_TOLERANCE if brightest <= _MOST_REFLECTANCE else _TOLERANCE
        if trained is None or trained.admit(new, factor, tolerance):
            return _converted(factor, name, new_scale, trained_scale)
    elif trained is None:
        if new_scale:
            note(
                f"The model does not record its scale, so it is given {name} as reflectance from "
                "0 to 1. If it was fitted on percent or counts, set model_scale (--model-scale)."
            )
        return 1 / (new_scale or 1)
    elif new_scale and new.typical / new_scale <= _MOST_REFLECTANCE:
        # The model's spectra are fractions, percent, or counts as this scene stores them.
        guess = 100.0 if trained.could_be_percent() else 1.0
        guess = stored_scale or new_scale if trained.typical > 100 else guess
        if trained.admit(new, guess / new_scale):
            return _converted(guess / new_scale, name, new_scale, guess)
    elif trained.admit(new, 1):
        return 1.0
    elif trained_scale and not stored_scale and new.could_be_percent():
        # A table in percent against a model from a scene that declared its scale.
        factor = trained_scale / 100
        if trained.admit(new, factor):
            return _converted(factor, name, 100, trained_scale)
    declared = " once its declared scale is applied" if new_scale and stored_scale else ""
    raise ValueError(
        f"The scales disagree: the model was fitted on values of {trained}, and {name} has values "
        f"of {new}{declared}. {_REMEDY.format(name=name)}"
    )


def check_derivatives(ratio: float, name: str) -> None:
    """Refuse spectra whose derivatives are ``ratio`` times the size of the training spectra's.

    Derivatives differ too much between surfaces to tell the unit, so nothing is converted.
    """
    if not 1 / _DECLARED_TOLERANCE <= ratio <= _DECLARED_TOLERANCE:
        raise ValueError(
            f"The scales disagree: the derivatives of {name} are {ratio:.2g} times the size of "
            f"those that the model was fitted on. {_REMEDY.format(name=name)}"
        )


def _converted(factor: float, name: str, source: float, target: float) -> float:
    units = {1.0: "a fraction", 100.0: "percent"}
    if not np.isclose(factor, 1):
        old, new = (units.get(scale, f"0 to {scale:g}") for scale in (source, target))
        note(f"Converted the reflectance of {name} from {old} to {new}, the model's scale.")
    return factor
