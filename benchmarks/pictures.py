"""Draw the manual's pictures of results, from the scores that other benchmarks have saved.

    python benchmarks/pictures.py leads TRAITS.csv CLASSES.csv
    python benchmarks/pictures.py curves SOILS.csv CANOPIES.csv

The first three files are from ``tables.py`` traits, classes and curve, and the last from
``simulated.py``.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

STATIC = Path(__file__).parents[1] / "doc" / "_static"
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"


def leads(traits: pd.DataFrame, classes: pd.DataFrame) -> None:
    """Each table's lead over the expert."""
    errors, right = (own.groupby("table").mean(numeric_only=True) for own in (traits, classes))
    panels = {
        "Traits: % less RMSE\nthan tuned PLS and ridge": 1 - np.exp(errors["/expert"]),
        "Classes: points more accuracy\nthan the better of PCA-LDA and SVM": (
            right["skhsi"] - right[["lda", "svm"]].max(axis=1)
        ),
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 6.5), layout="constrained")
    for ax, (title, shares) in zip(axes, panels.items(), strict=True):
        lead = 100 * shares.sort_values()
        bars = ax.barh(lead.index, lead, color=np.where(lead < 0, ORANGE, BLUE))
        ax.bar_label(bars, fmt="%.1f", fontsize=7, padding=2)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_title(title, fontsize=11)
        ax.margins(x=0.14, y=0.01)
        ax.tick_params(axis="y", labelsize=8, length=0)
        ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(STATIC / "tables.png", dpi=110)


def curves(soils: pd.DataFrame, canopies: pd.DataFrame) -> None:
    """The error against the number of samples."""
    soils, canopies = soils.set_index("case").sort_index(), canopies.set_index("samples")
    panels = {
        "Soils of the world": {
            "skhsi": soils["error"],
            "tuned PLS, ridge and local PLS": soils["error"] / np.exp(soils["/expert"]),
            "PLS": soils["error"] / np.exp(soils["/pls"]),
        },
        "Simulated canopies": {
            "skhsi": canopies["skhsi"],
            "neural network": canopies["network"],
            "PLS": canopies["PLS"],
        },
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for ax, (title, lines) in zip(axes, panels.items(), strict=True):
        for (name, errors), colour in zip(lines.items(), (BLUE, ORANGE, GREY), strict=True):
            ax.semilogx(errors, "o-", color=colour, label=name, markersize=4)
        ax.set_xticks(errors.index, [f"{size:,}" for size in errors.index])
        ax.minorticks_off()
        ax.set(title=title, xlabel="training samples", ylabel="RMSE / standard deviation")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
    figure.savefig(STATIC / "learning_curves.png", dpi=110)


if __name__ == "__main__":
    pictures = {"leads": leads, "curves": curves}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", choices=list(pictures))
    parser.add_argument("scores", nargs=2, type=pd.read_csv)
    args = parser.parse_args()
    pictures[args.picture](*args.scores)
