"""The scores of a map's values against known ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from skhsi._utils.log import listed, note
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats
from skhsi.campaigns._evaluation.maps import Maps
from skhsi.campaigns._evaluation.scores import COVERAGE, Evaluation, class_scores, trait_scores
from skhsi.metrics import accuracy_report


def trait_bands(maps: Maps) -> list[str]:
    """The bands that are no deviations."""
    names = maps.band_names
    return [name for name in names if name not in {f"{other}_std" for other in names}]


def trait_evaluation(maps: Maps, measured: pd.DataFrame, values: Floats) -> Evaluation:
    """``measured`` has a column for each trait, and identifiers as its index."""
    names, parts = maps.band_names, []
    position = {plain(name): i for i, name in enumerate(names)}
    position |= {name: i for i, name in enumerate(names)}
    for name, known in measured.items():
        if (band := position.get(name, position.get(plain(name)))) is None:
            others = listed(filter(None, names), 30) or "bands without names"
            raise ValueError(f"{maps.names[0]} has no band {name!r}, only: {others}.")
        columns = {"id": known.index, "trait": name, "measured": known.to_numpy()}
        part = pd.DataFrame(columns | {"predicted": values[:, band]})
        if (spread := position.get(f"{names[band]}_std")) is not None:
            # A plot's pixels share their error, so it does not shrink with their number.
            reach = norm.ppf((1 + COVERAGE) / 2) * values[:, spread]
            part["lower"], part["upper"] = values[:, band] - reach, values[:, band] + reach
        parts.append(part.dropna(subset="measured"))
    predictions = pd.concat(parts, ignore_index=True)
    return Evaluation(trait_scores(predictions), predictions)


def class_evaluation(
    maps: Maps,
    labels: Any,
    codes: Floats,
    weights: Floats | None = None,
    totals: Mapping[int, int] | None = None,
) -> Evaluation:
    """``labels`` are text. With each class's ``totals`` of pixels, they are a stratified sample."""
    found, inverse = np.unique(codes.astype(int), return_inverse=True)
    predicted = np.array([maps.name_of(code) for code in found.tolist()])[inverse]
    measured = _as_in_legend(maps, labels)
    predictions = pd.DataFrame({"measured": measured, "predicted": predicted})
    if weights is not None:
        predictions["weight"] = weights
    if totals is None:
        report = accuracy_report(measured, predicted, sample_weight=weights)
    else:
        size = maps.pixel_hectares()
        areas = {maps.name_of(code): total * size for code, total in totals.items()}
        # A class of one pixel is known without error, which is what a second draw would show.
        repeats = np.array([1 + (totals[code] == 1) for code in found.tolist()])[inverse]
        report = accuracy_report(
            measured.repeat(repeats), predicted.repeat(repeats), mapped_area=areas
        )
    return Evaluation(pd.DataFrame([class_scores(report, len(codes))]), predictions, report)


def _as_in_legend(maps: Maps, labels: Any) -> Any:
    """The plots may give a class by its name or by its number."""
    given, inverse = np.unique(labels, return_inverse=True)
    given, legend = given.tolist(), maps.legend
    named = {plain(name): name for name in legend.values()}
    meaning = {str(code): name for code, name in legend.items()} | named
    if not legend and not all(label.lstrip("-").isdecimal() for label in given):
        raise ValueError(f"{maps.names[0]} does not name its classes, so give them by number.")
    if legend and (unknown := [label for label in given if plain(label) not in meaning]):
        message = f"{maps.names[0]} has no class {listed(unknown)}, only "
        message += f"{listed(legend.values(), 30)}."
        if unknown == given:
            raise ValueError(message)
        note(f"{message} Those pixels count as wrong.")
    if numbered := [label for label in given if label in meaning and label not in named]:
        pairs = listed((f"{label} = {meaning[label]}" for label in numbered), 30)
        note(f"The known classes are numbers, which are taken as the map's own: {pairs}.")
    return np.array([meaning.get(plain(label), label) for label in given])[inverse]
