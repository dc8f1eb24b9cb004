"""Suspect scans and lab values as a table, by identifier."""

import warnings
from collections.abc import Sequence

import pandas as pd

from skhsi._estimators.suspects import Suspect, SuspectWarning
from skhsi._utils.log import listed

_MOST_SHOWN = 30


def suspect_table(suspects: Sequence[Suspect], names: pd.DataFrame) -> pd.DataFrame:
    """``names`` identifies each sample. The result's index holds the suspects' positions in it."""
    table = pd.DataFrame(suspects, columns=list(Suspect._fields)).set_index("row")
    numbers = dict.fromkeys(["value", "expected", "score"], float)
    table = table.rename(columns={"left_out": "gross"}).astype(numbers | {"gross": bool})
    table = table[["kind", "trait", *numbers, "gross"]]
    return pd.concat([names.iloc[table.index].set_axis(table.index), table], axis=1).rename_axis(
        "sample"
    )


def warn_of_gross(suspects: pd.DataFrame) -> None:
    """Name what a fit left out."""
    described = []
    for row in suspects[suspects["gross"]].to_dict("records"):
        name = f"{row['id']} in {row['source']}" if "source" in row else row["id"]
        if row["kind"] == "scan":
            described.append(f"the scan of {name}, which is like no other sample")
        else:
            found = f"{row['value']:g} and not about {row['expected']:.3g}"
            described.append(f"{row['trait']} of {name}, which is {found}")
    if described:
        warnings.warn(f"Left out of the fit: {listed(described)}.", SuspectWarning, stacklevel=3)


def suspects_text(suspects: pd.DataFrame) -> str:
    """The first suspects, under a line that says what they are."""
    shown = suspects[:_MOST_SHOWN].dropna(axis=1, how="all")
    more = f"\nand {len(suspects) - len(shown):,} more" if len(suspects) > len(shown) else ""
    table = table_text(shown.assign(gross=shown["gross"].map({True: "yes", False: "no"})))
    return f"Suspects, scored in standard deviations. A fit leaves out the gross.\n{table}{more}"


def table_text(table: pd.DataFrame) -> str:
    """A table of results for a terminal."""
    return table.fillna(float("nan")).to_string(
        index=False, float_format="{:.4g}".format, na_rep="-"
    )
