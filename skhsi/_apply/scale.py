"""Whether a source of spectra is on the same reflectance scale as a model's training spectra.

A scale is the value of a perfect reflector: 1 for fractions, 100 for percent, 255 for bytes. If
nothing declares a scale, it is inferred only if no other usual scale explains the values as well.
"""

from typing import NamedTuple

import numpy as np

from skhsi._spectral.summary import MOST_REFLECTANCE, Levels
from skhsi._utils.log import note
from skhsi._utils.typing import Floats
from skhsi.io import Bands, Scene, SpectralTable
from skhsi.io._values import without_blank_bands

# If both sides declare a plausible scale, their brightness may differ by up to this factor.
# A declared scale is believed if it gives a typical reflectance between this and MOST_REFLECTANCE.
# Even clear water is brighter.
_MIN_REFLECTANCE = 5e-4
_NOTED_RATIO = 20.0  # If the brightness then differs by more than this factor, a note says so.
# Percent and bytes are the one pair of usual scales whose ratio lies well within the tolerance.

_BYTES_PER_PERCENT = 2.55
_HIGH_PERCENT = 65.0  # Few typical spectra peak above this reflectance.

# The two ways in which a comparison can fail. Each completes the sentence "The scales ...".
_DISAGREE = "disagree"
_AMBIGUOUS = "could be read in two ways, such as percent and 0 to 255"
# The scales of the source and of the model, or else one of those two failures.
_Scales = tuple[float, float] | str


class Source(NamedTuple):
    """What is known about a table, an image or a cube before a model is applied to it.

    Attributes
    ----------
    name : str
    bands : Bands
        As the file and the user declare them.
    sample : ndarray of shape (n, len(bands))
        Some of the spectra that hold data.
    stored_scale : float
        What the numbers in the file were divided by when they were read.
    has_covariates : bool
        Whether the covariates that the model takes come with the spectra.
    is_image : bool
        Whether it is an image file, which may hold a camera's counts.
    """

    name: str
    bands: Bands
    sample: Floats
    stored_scale: float = 1.0
    has_covariates: bool = False
    is_image: bool = False

    @classmethod
    def of(cls, data: Scene | SpectralTable) -> "Source":
        if isinstance(data, Scene):
            stored_scale = data.encoding.stored_scale
            return cls(str(data.path), data.bands, data.sample, stored_scale, is_image=True)
        return cls(str(data.path), data.bands, data.sample, has_covariates=True)

    @property
    def usable(self) -> Bands:
        """The bands, with those that are blank in the sample marked as bad."""
        return without_blank_bands(self.bands, self.sample)


def conversion_factor(
    trained: Levels | None, trained_scale: float | None, new: Levels, source: Source
) -> float:
    """The factor that brings a source's spectra to a model's scale. If it is unclear, an error."""
    scales = _scales(trained, trained_scale, new, source)
    if isinstance(scales, str):
        fitted = f"values of {trained}" if trained else f"a scale of {trained_scale:g}"
        applied = " once its declared scale is applied" if source.stored_scale != 1 else ""
        may_be_counts = source.is_image and not source.bands.reflectance_scale
        camera = " A camera's counts need `white` and `dark` instead." if may_be_counts else ""
        raise ValueError(
            f"The scales {scales}: the model was fitted on {fitted}, and {source.name} has values "
            f"of {new}{applied}. Give the value that means 100% reflectance in {source.name} with "
            "`scale` (such as 1, 100, 255 or 10000), and in the training data with `model_scale`."
            f"{camera}"
        )
    if trained and not trained.compatible(new, scales[1] / scales[0], _NOTED_RATIO):
        here, there = new.typical / scales[0], trained.typical / scales[1]
        note(
            f"On the stated scales, the typical reflectance is {here:.2%} in {source.name}, and "
            f"{there:.2%} in the training set. If that is wrong, correct `scale` or `model_scale`."
        )
    guessed = "as the training values suggest. If they are on another scale, give `model_scale`"
    return _noted_factor(*scales, source.name, "the model's scale" if trained_scale else guessed)


def common_scale(first: Source, other: Source) -> float:
    """The factor that brings another training file to the first one's scale, or an error."""
    first_levels, other_levels = Levels.of(first.sample), Levels.of(other.sample)
    scales = _scales(first_levels, first.bands.reflectance_scale, other_levels, other)
    if isinstance(scales, str):
        raise ValueError(
            f"The scales {scales}: {first.name} has values of {first_levels}, and {other.name} of "
            f"{other_levels}. Save both on one scale."
        )
    return _noted_factor(*scales, other.name, f"that of {first.name}")


def level_ratio(trained: float, new: float) -> float:
    """The ratio of two typical values, rounded to a power of ten if within a factor of 2 of one."""
    exponent = float(np.log10(trained / new)) if trained and new else 0.0
    return 10.0 ** (round(exponent) if abs(exponent - round(exponent)) < 0.3 else exponent)


def _noted_factor(old: float, new: float, name: str, reason: str) -> float:
    def in_words(scale: float) -> str:
        return {1.0: "a fraction", 100.0: "percent"}.get(scale, f"0 to {scale:g}")

    if not np.isclose(old, new):
        note(
            f"Converted the reflectance of {name} from {in_words(old)} to {in_words(new)}, "
            f"{reason}."
        )
    return new / old


def _scales(
    trained: Levels | None, trained_scale: float | None, new: Levels, source: Source
) -> _Scales:
    """Work out both scales from whichever is declared, and from the levels of the values."""
    new_scale = source.bands.reflectance_scale
    if trained is None:
        assert trained_scale
        return _without_training_levels(trained_scale, new, source)
    if trained_scale and new_scale:
        return _check_declared_scales(trained, trained_scale, new, source)
    if new_scale and new.typical / new_scale <= MOST_REFLECTANCE:
        return _infer_model_scale(trained, new, new_scale, new_scale * source.stored_scale)
    if trained.compatible(new, 1):
        return _AMBIGUOUS if _may_be_percent_and_bytes(trained, new) else (1, 1)
    if trained_scale and new.could_be_percent and trained.compatible(new, trained_scale / 100):
        bytes_fit_better = trained.prefers(new, trained_scale / 255, trained_scale / 100)
        return _AMBIGUOUS if bytes_fit_better or new.could_be_bytes else (100, trained_scale)
    return _DISAGREE


def _check_declared_scales(
    trained: Levels, trained_scale: float, new: Levels, source: Source
) -> _Scales:
    """The two declared scales, unless one gives an impossible reflectance and the values disagree.

    A file's own scale can be wrong, as when a gain leads to percent and not to fractions. A scale
    that the user stated is doubted only if it makes one side alone brighter than any surface. If it
    makes both so, the data are not reflectance.
    """
    new_scale = source.bands.reflectance_scale
    assert new_scale
    reflectances = np.array([new.typical / new_scale, trained.typical / trained_scale])
    too_bright, too_dark = reflectances > MOST_REFLECTANCE, reflectances < _MIN_REFLECTANCE
    if source.bands.scale_by_user:
        is_doubtful = too_bright.sum() == 1
    else:
        is_doubtful = too_bright.any() or too_dark.any()
    if is_doubtful and not trained.compatible(new, trained_scale / new_scale):
        return _DISAGREE
    return new_scale, trained_scale


def _without_training_levels(model_scale: float, new: Levels, source: Source) -> _Scales:
    """The scales for a model that has a stated scale, but no record of its training values."""
    if declared := source.bands.reflectance_scale:
        impossible = source.stored_scale != 1 and new.typical / declared > MOST_REFLECTANCE
        return _DISAGREE if impossible else (declared, model_scale)
    if not MOST_REFLECTANCE / 100 < new.bright / model_scale <= MOST_REFLECTANCE:
        return _DISAGREE
    confusable_scale = 100 if new.could_be_bytes else 255
    return _AMBIGUOUS if model_scale == confusable_scale else (1, 1)


def _infer_model_scale(trained: Levels, new: Levels, scale: float, stored: float) -> _Scales:
    """The scales if only the source declares one.

    The training spectra are then fractions, percent, or counts on the source's ``stored`` scale.
    """
    guess = 1.0 if trained.typical <= MOST_REFLECTANCE else stored
    if trained.could_be_percent:
        bytes_fit_better = trained.prefers(new, 255 / scale, 100 / scale)
        too_high_for_percent = bytes_fit_better and trained.peak > _HIGH_PERCENT
        if not (trained.could_be_bytes or too_high_for_percent):
            guess = 100.0
        elif not (bytes_fit_better and np.isclose(stored, 255)):
            return _AMBIGUOUS
    return (scale, guess) if trained.compatible(new, guess / scale) else _DISAGREE


def _may_be_percent_and_bytes(trained: Levels, new: Levels) -> bool:
    """Whether, of values that seem to share a scale, some may be percent and the others bytes."""
    if new.are_bytes and trained.are_bytes is not False:
        return False
    if new.are_bytes and trained.could_be_percent and not trained.could_be_bytes:
        return True
    if trained.could_be_percent and trained.prefers(new, 1 / _BYTES_PER_PERCENT, 1):
        # The new values fit better as bytes than as percent.
        in_percent = new.typical / _BYTES_PER_PERCENT
        within_training = trained.dark / 1.1 <= in_percent <= trained.bright * 1.1
        too_bright = new.typical > trained.bright and new.peak > _HIGH_PERCENT
        return new.could_be_bytes or trained.are_bytes or (within_training and too_bright)
    training_may_be_bytes = trained.peak <= 255 and trained.could_be_bytes
    return (
        training_may_be_bytes
        and new.could_be_percent
        and trained.prefers(new, _BYTES_PER_PERCENT, 1)
    )
