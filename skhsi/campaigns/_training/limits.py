"""How many samples a fit takes, and which."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skhsi._utils.log import note
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.typing import Ints
from skhsi.campaigns._training.samples import TrainingSet

# At these sizes a fit through inducing samples takes minutes, within the estimators' memory budget.
MAX_TRAIT_VALUES = 200_000
MAX_CLASS_SAMPLES = 50_000
DEFAULT_CLASS_SAMPLES = 3000
MAX_CLASSES = 250


def limited(training: TrainingSet, max_samples: int | None, seed: int, source: Path) -> TrainingSet:
    """A random part of the samples, if they are more than wanted. Too many or few are an error."""
    if not training.has_traits:
        return training.take(chosen_rows(training.y, max_samples, seed, source))
    if max_samples and (count := len(training.X)) > max_samples:
        note(f"Training on a random {max_samples:,} of {count:,} samples.")
        rng = np.random.default_rng(seed)
        training = training.take(np.sort(rng.choice(count, max_samples, replace=False)))
    counts = training.y.count()
    if counts.min() < 3:
        raise ValueError(f"{counts.idxmin()} has {counts.min()} values; a fit needs three.")
    if counts.sum() > MAX_TRAIT_VALUES:
        raise ValueError(
            f"{source} has {counts.sum():,} values of these targets, and the limit for one fit is "
            f"{MAX_TRAIT_VALUES:,}. Fit fewer targets, or a random part with `max_samples`."
        )
    return training


def chosen_rows(y: Any, max_samples: int | None, seed: int, source: Path) -> Ints:
    """The positions of the classes ``y`` to train on."""
    totals = dict(zip(*(part.tolist() for part in np.unique(y, return_counts=True)), strict=True))
    chosen = chosen_of_each(totals, max_samples, seed, source)
    return np.sort(np.concatenate([np.flatnonzero(y == c)[picks] for c, picks in chosen.items()]))


def chosen_of_each(
    totals: Mapping[Any, int], max_samples: int | None, seed: int, source: Path
) -> dict[Any, Ints]:
    """Which samples to take of each class: an equal share, but more of a rare one.

    The choice does not depend on what the classes are called.
    """
    if not 2 <= len(totals) <= MAX_CLASSES:
        found = f"over {MAX_CLASSES}" if len(totals) > MAX_CLASSES else len(totals)
        raise ValueError(f"{source} has {found} classes; a classifier takes 2 to {MAX_CLASSES}.")
    kept = counts = np.array(list(totals.values()))
    most = min(max_samples or DEFAULT_CLASS_SAMPLES, counts.sum())
    if most > MAX_CLASS_SAMPLES:
        raise ValueError(f"`max_samples` may be at most {MAX_CLASS_SAMPLES:,} for classes.")
    if most < counts.sum():
        kept = stratified_counts(counts, most)
        note(
            f"Training on a random {kept.sum():,} of {counts.sum():,} labelled samples. "
            "`max_samples` changes this."
        )
    return {
        label: np.random.default_rng([seed, total]).choice(total, count, replace=False)
        for (label, total), count in zip(totals.items(), kept, strict=True)
    }
