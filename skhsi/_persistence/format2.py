"""The migration from format 2, which held training spectra and the samples' identifiers.

Its summary was a set of training spectra, to which the novelty model was fitted on first use. The
migration fits it in the same way, with every principal axis, so that the scores stay as they were.
That depends on the results of ``screen_scans`` and ``low_noise_bands``. If those functions change,
this module needs copies of their earlier versions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from skhsi._persistence.layouts import LAYOUTS
from skhsi._persistence.values import State
from skhsi._spectral.noise import low_noise_bands
from skhsi._spectral.novelty import Novelty
from skhsi._spectral.summary import TrainingSummary, filled
from skhsi._spectral.suspects import screen_scans
from skhsi._spectral_model import band_steps, fingerprints_of, unwrap
from skhsi._training_record import at_rows, sample_record, support_labels
from skhsi._utils.typing import Floats


@dataclass(frozen=True, eq=False)
class OldSummary:
    """The summary of format 2: up to 2,000 training spectra.

    For a file of format 1, the spectra are synthetic, and ``limit`` is its stored novelty limit.
    """

    spectra: Floats
    limit: float | None = None

    @property
    def is_made_up(self) -> bool:
        return self.limit is not None

    @cached_property
    def migrated(self) -> TrainingSummary:
        """The summary in the current format."""
        spectra, measured = filled(self.spectra)
        quiet = np.ones(spectra.shape[1], dtype=bool)
        if not self.is_made_up:
            spectra = spectra[~screen_scans(spectra).strange]
            quiet = np.isin(np.arange(len(quiet)), low_noise_bands(spectra))
        novelty = Novelty.fit(spectra[:, quiet])
        novelty = replace(novelty, limit=self.limit or novelty.limit)
        summary = TrainingSummary.around(novelty, spectra, measured, quiet)
        if self.is_made_up:  # Whether the real spectra were whole numbers is not known.
            return replace(summary, levels=summary.levels._replace(are_bytes=None))
        return summary


class Migration:
    """Builds the objects of one file. Each object is built after the objects that it holds."""

    def __init__(self) -> None:
        self._summaries: dict[int, OldSummary] = {}  # By the identity of their estimator.

    def built(self, name: str, state: State) -> Any:
        """The object that format 2 stored with this state."""
        if name == "TrainingSummary":
            return OldSummary(state["spectra"], state["limit"])
        new: State = {
            key: own.migrated for key, own in state.items() if isinstance(own, OldSummary)
        }
        if "training_samples" in state:
            new["training_samples"] = _record(state["training_samples"], state["estimator"])
        if name == "SpectralModel" and "summary" in state and not state["summary"].is_made_up:
            new["fingerprints"] = fingerprints_of(state["summary"].spectra, state["estimator"])
        if "model" in state:
            _keep_only_the_support(state["model"]["basis"], state.get("kernels", []))
        if name == "MultitaskGPRegressor" and "model" in state:
            new["model"] = state["model"] | {
                "factors": _factors(state["task_covariances"]),
                "errors": state["model"]["errors"] | {"bounded_deviation": False},
            }
        value = LAYOUTS[name].read(state | new)
        if "summary" in state:
            self._summaries[id(value)] = state["summary"]
        return value

    def finish(self, model: Any) -> None:
        """Give ``output_summary_`` to the leading steps of a model that drop or resample bands.

        Format 2 did not store it. It is computed by passing the stored spectra through the steps.
        """
        if (summary := self._summaries.get(id(unwrap(model).entry))) is None:
            return
        steps, final, _ = unwrap(model)
        for step in band_steps([*steps, final]):
            if summary.spectra.shape[1] == step.n_features_in_:
                summary = OldSummary(step._at_new_bands(summary.spectra))
                step.output_summary_ = summary.migrated


def _factors(B: Floats) -> list[Floats] | None:
    """A and v with B_q = A diag(v_q) Aᵀ, which format 2 did not store. None if there are none.

    The columns of A⁻ᵀ make every B_q diagonal, so they are the generalised eigenvectors of any two
    unrelated sums of the B_q.
    """
    unit = B / np.maximum(np.linalg.norm(B, axis=(1, 2), keepdims=True), 1e-300)
    weighted, plain = np.tensordot(np.sin(np.arange(len(B)) + 1), unit, 1), unit.sum(axis=0)
    try:
        W = linalg.eigh(weighted, plain)[1]
    except linalg.LinAlgError:
        return None
    off_diagonal = W.T @ unit @ W * (1 - np.eye(len(W)))
    if np.abs(off_diagonal).max() > 1e-9:
        return None
    return [plain @ W, np.abs(np.sum(B @ W * W, axis=1))]


def _keep_only_the_support(basis: State, kernels: list[Any]) -> None:
    """Drop the spectra of each view that was fitted to rows outside the support.

    If the model is saved again, such a view stores its fitted maps, and not those rows.
    """
    support = {row.tobytes() for row in basis.get("spectra", [])}
    # A classifier's kernels are triples, and include the views of no weight.
    for view in [*basis["views"], *(term[1] for term in kernels if isinstance(term, tuple))]:
        rows = getattr(view, "spectra_", None)
        if rows is not None and not support.issuperset(row.tobytes() for row in rows):
            view.spectra_ = None


def _record(old: State, estimator: Any) -> State:
    """The current record of the training samples, with digests in place of their identifiers."""
    X, y = old["spectra"].spectra, old["y"]
    record = sample_record(X, old["ids"], y, old["digests"].tolist())
    record |= {"class_column": old["class_column"], "source_means": None, "support": None}
    # Drop the mean of a table that has one sample, since it would reveal that sample's spectrum.
    spectra = {row.tobytes() for row in X}
    means = [mean for mean in old["source_means"] if mean.tobytes() not in spectra]
    if len(means) > 1:
        record["source_means"] = np.array(means)
    if len(X) < len(old["ids"]):  # The file holds only some of the training spectra.
        return record
    # Baselines must be fitted to the same data as the model, so drop the scans and the values that
    # the model left out.
    used = np.ones(len(X), dtype=bool)
    y = {name: values.copy() for name, values in y.items()} if isinstance(y, dict) else y
    for row, kind, _, left_out, trait, *_ in getattr(estimator, "_suspects", []):
        if left_out and kind == "scan":
            used[row] = False
        elif left_out:
            y[trait if trait in y else list(y)[trait]][row] = np.nan
    parts = (at_rows(part, used) for part in (X, y, old["groups"], old["covariates"]))
    return record | {"support": support_labels(estimator, *parts)}
