"""Suspect scans and lab values as a table, by identifier."""

from collections.abc import Sequence

import pandas as pd

from skhsi._spectral.suspects import Suspect

_MOST_SHOWN = 30


def suspect_table(suspects: Sequence[Suspect], names: pd.DataFrame) -> pd.DataFrame:
    """``names`` identifies each sample. The result's index holds the suspects' positions in it."""
    table = pd.DataFrame(suspects, columns=list(Suspect._fields)).set_index("row")
    numbers = dict.fromkeys(["value", "expected", "score"], float)
    table = table.astype(numbers | {"gross": bool, "left_out": bool})
    table = table[["kind", "trait", *numbers, "gross", "left_out"]]
    return pd.concat([names.iloc[table.index].set_axis(table.index), table], axis=1).rename_axis(
        "sample"
    )


def suspects_text(suspects: pd.DataFrame) -> str:
    """The first suspects, under a line that says what they are."""
    shown = suspects[:_MOST_SHOWN].dropna(axis=1, how="all")
    more = f"\nand {len(suspects) - len(shown):,} more" if len(suspects) > len(shown) else ""
    answers = {name: shown[name].map({True: "yes", False: "no"}) for name in ("gross", "left_out")}
    table = table_text(shown.assign(**answers))
    return f"Suspect scans and lab values, scored in standard deviations:\n{table}{more}"


def table_text(table: pd.DataFrame) -> str:
    """A table of results for a terminal."""
    return table.fillna(float("nan")).to_string(
        index=False, float_format="{:.4g}".format, na_rep="-"
    )
