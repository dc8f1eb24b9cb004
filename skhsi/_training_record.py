"""What a model keeps of single samples: its support, and digests by which it knows samples again.

Model files hold these digests, so the texts behind them and their hash must never change.
"""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral.fingerprints import salt_of
from skhsi._spectral.summary import TrainingSummary
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats
from skhsi._views.covariates import covariates_of

#: The values of each trait by its name, or an array of classes.
Labels = Mapping[str, Floats] | NDArray[Any]


def support_spectra(estimator: Any) -> Floats | None:
    """The spectra that one of skhsi's kernel models compares new ones with."""
    rows = None
    if isinstance(estimator, MultitaskGPRegressor | LpMKLClassifier):
        rows = estimator._model.support.spectra
    return None if rows is None else covariates_of(estimator).spectra(rows)


def training_spectra(estimator: Any, summary: TrainingSummary) -> Floats | None:
    """The estimator's support, if that is no smaller than the set behind this summary."""
    support = support_spectra(estimator)
    if support is None or len(support) < summary.count:
        return None
    return support[:, : summary.n_bands]


def sample_record(X: Floats, ids: Any, y: Labels, scans: Any) -> dict[str, Any]:
    """Salted digests of the samples' names, of their names with their values, and of their scans.

    ``scans`` holds a number for each scan, as ``SpectralTable.digests`` gives it.
    """
    salt = salt_of(X)
    texts = [text for text in np.ravel(named_values(ids, y)) if text is not None]
    return {
        "salt": salt,
        "digests": np.unique(salted([*texts, *scans], salt)),
        "scans_per_sample": len(scans) / len(ids),
    }


def is_recorded(record: Mapping[str, Any], items: Any) -> NDArray[np.bool_]:
    """Which of these scans' numbers, or texts of :func:`named_values`, a record holds."""
    known, digests = record["digests"], salted(np.ravel(items), record["salt"])
    nearest = known[np.searchsorted(known, digests) % len(known)]  # They are stored in order.
    return np.reshape(nearest == digests, np.shape(items))


def salted(items: Any, salt: int) -> NDArray[np.uint64]:
    """A digest of each item's text."""
    hashes = (blake2b(str(item).encode(), digest_size=8, salt=salt.to_bytes(8)) for item in items)
    return np.frombuffer(b"".join(own.digest() for own in hashes), "<u8")


def named_values(ids: Any, y: Labels) -> NDArray[Any]:
    """Texts of shape (2, n_samples, n_targets): of name and target, and of those and the value.

    Both are None where the name or the value is missing.
    """
    columns = y if isinstance(y, Mapping) else {"class": y}
    texts = np.full((2, len(ids), len(columns)), None)
    for column, (target, values) in enumerate(columns.items()):
        for row, (name, value) in enumerate(zip(ids, values, strict=True)):
            if name and value == value:
                key = plain(f"{name}\t{target}")
                texts[:, row, column] = key, f"{key} = {value_text(value)}"
    return texts


def value_text(value: Any) -> str:
    """A class, or a trait's value to five significant digits."""
    return f"{value:.5g}" if isinstance(value, float) else plain(str(value))


def support_labels(
    estimator: Any, X: Floats, y: Labels, groups: Any, covariates: Mapping[str, Any] | None
) -> dict[str, Any] | None:
    """What other models need to learn from the estimator's support, if that is all of ``X``.

    ``"rows"`` holds each sample's position in the support. Samples without a value are left out.
    """
    if (support := support_spectra(estimator)) is None:
        return None
    labelled = np.ones(len(X), dtype=bool)
    if isinstance(y, Mapping):
        labelled = np.isfinite(list(y.values())).sum(axis=0) > 0
    # Adding zero makes −0.0 and 0.0 the same bytes.
    position = {row.tobytes(): number for number, row in enumerate(support + 0.0)}
    rows = [position.get(row.tobytes()) for row in X[labelled] + 0.0]
    if None in rows:
        return None
    parts = {"y": y, "groups": groups, "covariates": covariates}
    return {"rows": np.array(rows)} | {key: at_rows(own, labelled) for key, own in parts.items()}


def at_rows(values: Any, rows: Any) -> Any:
    """Some rows of an array or of each array in a dict. None stays None."""
    if isinstance(values, Mapping):
        return {name: column[rows] for name, column in values.items()}
    return None if values is None else values[rows]
