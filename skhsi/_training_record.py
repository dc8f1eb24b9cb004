"""What a model keeps of its individual samples: its support, and digests that recognise them.

The support is the set of training spectra with which a kernel model compares new ones. A digest is
a salted hash of a sample's name or of a scan. It lets ``check`` tell whether a test sample was
trained on, although the model does not hold the names.

Model files hold these digests. So the texts that are hashed, and the hash itself, must never
change.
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
    """The spectra with which one of skhsi's kernel models compares new ones. None for others."""
    rows = None
    if isinstance(estimator, MultitaskGPRegressor | LpMKLClassifier):
        rows = estimator._model.support.spectra
    return None if rows is None else covariates_of(estimator).spectra(rows)


def training_spectra(estimator: Any, summary: TrainingSummary) -> Floats | None:
    """The estimator's support if it can stand for the training set, and otherwise None.

    It can if it has at least as many spectra as the summary was made from.
    """
    support = support_spectra(estimator)
    if support is None or len(support) < summary.count:
        return None
    return support[:, : summary.n_bands]


def sample_record(X: Floats, ids: Any, y: Labels, scans: Any) -> dict[str, Any]:
    """Salted digests of the samples' names, of each name with its values, and of the scans.

    ``scans`` holds a number for each scan, from ``SpectralTable.digests``.
    """
    salt = salt_of(X)
    texts = [text for text in np.ravel(named_values(ids, y)) if text is not None]
    return {
        "salt": salt,
        "digests": np.unique(salted([*texts, *scans], salt)),
        "scans_per_sample": len(scans) / len(ids),
    }


def is_recorded(record: Mapping[str, Any], items: Any) -> NDArray[np.bool_]:
    """Which items have their digest in a :func:`sample_record`. The result has their shape.

    An item is the number of a scan, or a text from :func:`named_values`.
    """
    known, digests = record["digests"], salted(np.ravel(items), record["salt"])
    nearest = known[np.searchsorted(known, digests) % len(known)]  # The record is sorted.
    return np.reshape(nearest == digests, np.shape(items))


def salted(items: Any, salt: int) -> NDArray[np.uint64]:
    """A digest of each item's text."""
    hashes = (blake2b(str(item).encode(), digest_size=8, salt=salt.to_bytes(8)) for item in items)
    return np.frombuffer(b"".join(own.digest() for own in hashes), "<u8")


def named_values(ids: Any, y: Labels) -> NDArray[Any]:
    """The texts that identify samples, of shape (2, n_samples, n_targets).

    ``texts[0]`` joins each sample's name to the target's name. ``texts[1]`` also adds the value.
    Both are None where the sample has no name or no value.
    """
    columns = y if isinstance(y, Mapping) else {"class": y}
    texts = np.full((2, len(ids), len(columns)), None)
    for column, (target, values) in enumerate(columns.items()):
        for row, (name, value) in enumerate(zip(ids, values, strict=True)):
            if name and value == value:  # NaN does not equal itself.
                key = plain(f"{name}\t{target}")
                texts[:, row, column] = key, f"{key} = {value_text(value)}"
    return texts


def value_text(value: Any) -> str:
    """The text of a class, or of a trait's value to five significant digits."""
    return f"{value:.5g}" if isinstance(value, float) else plain(str(value))


def support_labels(
    estimator: Any, X: Floats, y: Labels, groups: Any, covariates: Mapping[str, Any] | None
) -> dict[str, Any] | None:
    """The labels of the estimator's support, so that baselines can be fitted to the same samples.

    ``"rows"`` holds each sample's position in the support. Samples without any value are left out.
    The result is None unless all the remaining samples of ``X`` are in the support.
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
