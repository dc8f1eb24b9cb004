"""How many samples a fit takes, and which."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skhsi._utils.log import how_many, note
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.typing import Floats, Ints
from skhsi.campaigns._training.samples import TrainingSet

# At these sizes a fit through inducing samples takes minutes, within the estimators' memory budget.
MAX_TRAIT_VALUES = 200_000
MAX_CLASS_SAMPLES = 50_000
# Neighbouring pixels repeat each other, but each row of a table was measured for its own sake.
DEFAULT_PIXELS, DEFAULT_ROWS = 3000, 10_000
MAX_CLASSES = 250


def limited(training: TrainingSet, max_samples: int | None, seed: int, source: Path) -> TrainingSet:
    """A random part of the samples, if they are more than wanted. Too many or few are an error."""
    if not training.has_traits:
        rows, weights = chosen_rows(training.y, max_samples, seed, source)
        return replace(training.take(rows), weights=whole_weights(training.y[rows], weights))
    if max_samples and (count := len(training.X)) > max_samples:
        note(f"Training on a random {max_samples:,} of {count:,} samples.")
        rng = np.random.default_rng(seed)
        training = training.take(np.sort(rng.choice(count, max_samples, replace=False)))
    counts = training.y.count()
    if counts.min() < 3:
        values = how_many(counts.min(), "value")
        raise ValueError(f"{counts.idxmin()} has {values}; a fit needs three.")
    if counts.sum() > MAX_TRAIT_VALUES:
        raise ValueError(
            f"{source} has {counts.sum():,} values of these targets, and the limit for one fit is "
            f"{MAX_TRAIT_VALUES:,}. Fit fewer targets, or a random part with `max_samples`."
        )
    return training


def chosen_rows(y: Any, max_samples: int | None, seed: int, source: Path) -> tuple[Ints, Floats]:
    """The positions of the classes ``y`` to train on, and how many samples each stands for."""
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    totals = dict(zip(classes.tolist(), counts.tolist(), strict=True))
    sizes = class_sizes(totals, max_samples, source)
    picks = [np.flatnonzero(y == c)[drawn(totals[c], sizes[c], seed)] for c in totals]
    rows = np.sort(np.concatenate(picks))
    return rows, (counts / list(sizes.values()))[codes[rows]]


def class_sizes(totals: Mapping[Any, int], max_samples: int | None, source: Path) -> dict[Any, int]:
    """How many samples to take of each class: an equal share, but more of a rare one."""
    if not 2 <= len(totals) <= MAX_CLASSES:
        found = f"over {MAX_CLASSES}" if len(totals) > MAX_CLASSES else len(totals)
        raise ValueError(f"{source} has {found} classes; a classifier takes 2 to {MAX_CLASSES}.")
    counts = np.array(list(totals.values()))
    most = min(max_samples or DEFAULT_PIXELS, counts.sum())
    if most > MAX_CLASS_SAMPLES:
        raise ValueError(f"`max_samples` may be at most {MAX_CLASS_SAMPLES:,} for classes.")
    kept = stratified_counts(counts, most)
    note_part(kept.sum(), counts.sum())
    return dict(zip(totals, kept.tolist(), strict=True))


def note_part(kept: int, total: int) -> None:
    """Say so if a fit takes only some of the samples."""
    if kept < total:
        note(
            f"Training on a random {kept:,} of {total:,} labelled samples. `max_samples` changes "
            "this."
        )


def drawn(total: int, size: int, seed: int) -> Ints:
    """Which samples of a class to take, in order. This does not depend on what it is called."""
    return np.sort(np.random.default_rng([seed, total]).choice(total, size, replace=False))


def whole_weights(y: Any, weights: Floats) -> Floats | None:
    """Weights that add up to a whole number in each class, or None if nothing was passed over."""
    if (weights == 1).all():
        return None
    codes = np.unique(y, return_inverse=True)[1]
    return (np.rint(np.bincount(codes, weights)) / np.bincount(codes))[codes]
