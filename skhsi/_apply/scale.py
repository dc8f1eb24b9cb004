"""The scale check: whether new spectra are on the scale of a model's training spectra.

A scale is the value of a perfect reflector. One that nothing declares is inferred only if no other
usual scale explains the values as well.
"""

import numpy as np

from skhsi._apply.source import Source
from skhsi._spectral.summary import MOST_REFLECTANCE, TOLERANCE, Levels
from skhsi._utils.log import note

_DECLARED_TOLERANCE = 20.0
_BYTES_PER_PERCENT = 2.55  # The one pair of usual scales that lies well within the tolerance.
_HIGH_PERCENT = 65.0  # Few typical spectra peak above this.


def scale_factor(
    trained: Levels | None, trained_scale: float | None, new: Levels, source: Source
) -> float:
    """What to multiply the source's spectra by, if that is clear. Otherwise an error."""
    scales = _scales(trained, trained_scale, new, source)
    if isinstance(scales, str):
        fitted = f"values of {trained}" if trained else f"a scale of {trained_scale:g}"
        applied = " once its declared scale is applied" if source.stored_scale != 1 else ""
        raise ValueError(
            f"The scales {scales}: the model was fitted on {fitted}, and {source.name} has values "
            f"of {new}{applied}. Give the value that means 100% reflectance in {source.name} with "
            "`scale` (such as 1, 100, 255 or 10000), and in the training data with `model_scale`."
        )
    guessed = "as the training values suggest. If they are on another scale, give `model_scale`"
    return _converted(scales, source.name, "the model's scale" if trained_scale else guessed)


def common_scale(first: Source, other: Source) -> float:
    """What to multiply the other table's spectra by to train on both, if that is clear."""
    ours, theirs = Levels.of(first.sample), Levels.of(other.sample)
    scales = _scales(ours, first.bands.reflectance_scale, theirs, other)
    if isinstance(scales, str):
        raise ValueError(
            f"The scales {scales}: {first.name} has values of {ours}, and {other.name} of "
            f"{theirs}. Save both on one scale."
        )
    return _converted(scales, other.name, f"that of {first.name}")


def _converted(scales: tuple[float, float], name: str, whose: str) -> float:
    if not np.isclose(*scales):
        old, to = ({1.0: "a fraction", 100.0: "percent"}.get(s, f"0 to {s:g}") for s in scales)
        note(f"Converted the reflectance of {name} from {old} to {to}, {whose}.")
    return scales[1] / scales[0]


_DISAGREE = "disagree"
_AMBIGUOUS = "could be read in two ways, such as percent and 0 to 255"
_Scales = tuple[float, float] | str


def _scales(
    trained: Levels | None, trained_scale: float | None, new: Levels, source: Source
) -> _Scales:
    """The scale of the source and that of the model, or what is wrong with them."""
    new_scale = source.bands.reflectance_scale
    if trained is None:
        assert trained_scale
        return _by_statement(trained_scale, new, source)
    if trained_scale and new_scale:
        # A scale that gives no reflectance is itself in doubt: a gain may lead to percent.
        brightest = max(new.typical / new_scale, trained.typical / trained_scale)
        tolerance = _DECLARED_TOLERANCE if brightest <= MOST_REFLECTANCE else TOLERANCE
        compatible = trained.compatible(new, trained_scale / new_scale, tolerance)
        return (new_scale, trained_scale) if compatible else _DISAGREE
    if new_scale and new.typical / new_scale <= MOST_REFLECTANCE:
        return _inferred_for_model(trained, new, new_scale, new_scale * source.stored_scale)
    if trained.compatible(new, 1):
        return _AMBIGUOUS if _one_may_be_bytes(trained, new) else (1, 1)
    if trained_scale and new.could_be_percent and trained.compatible(new, trained_scale / 100):
        doubtful = trained.prefers(new, trained_scale / 255, trained_scale / 100)
        return _AMBIGUOUS if doubtful or new.could_be_bytes else (100, trained_scale)
    return _DISAGREE


def _by_statement(scale: float, new: Levels, source: Source) -> _Scales:
    """For a model of which only the scale is known."""
    if declared := source.bands.reflectance_scale:
        in_doubt = source.stored_scale != 1 and new.typical / declared > MOST_REFLECTANCE
        return _DISAGREE if in_doubt else (declared, scale)
    if not MOST_REFLECTANCE / 100 < new.bright / scale <= MOST_REFLECTANCE:
        return _DISAGREE
    return _AMBIGUOUS if scale == (100 if new.could_be_bytes else 255) else (1, 1)


def _inferred_for_model(trained: Levels, new: Levels, scale: float, stored: float) -> _Scales:
    """The model's spectra are fractions, percent, or counts as the source stores them."""
    guess = 1.0 if trained.typical <= MOST_REFLECTANCE else stored
    if trained.could_be_percent:
        as_bytes = trained.prefers(new, 255 / scale, 100 / scale)
        if not (trained.could_be_bytes or (as_bytes and trained.peak > _HIGH_PERCENT)):
            guess = 100.0
        elif not (as_bytes and np.isclose(stored, 255)):
            return _AMBIGUOUS
    return (scale, guess) if trained.compatible(new, guess / scale) else _DISAGREE


def _one_may_be_bytes(trained: Levels, new: Levels) -> bool:
    """Whether, of what looks like one scale, one side may be percent and one 0 to 255."""
    if new.are_bytes and trained.are_bytes is not False:
        return False
    if new.are_bytes and trained.could_be_percent and not trained.could_be_bytes:
        return True
    if trained.could_be_percent and trained.prefers(new, 1 / _BYTES_PER_PERCENT, 1):
        fits = trained.dark / 1.1 <= new.typical / _BYTES_PER_PERCENT <= trained.bright * 1.1
        too_bright = new.typical > trained.bright and new.peak > _HIGH_PERCENT
        return new.could_be_bytes or trained.are_bytes or (fits and too_bright)
    as_bytes = trained.peak <= 255 and trained.could_be_bytes and new.could_be_percent
    return as_bytes and trained.prefers(new, _BYTES_PER_PERCENT, 1)
