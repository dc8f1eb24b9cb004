"""Rows that are statistics of other rows are refused, and samples that resemble them are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    IDS,
    NM,
    lines,
    read,
    write,
)

from skhsi.io import read_table

STATISTICS = {
    "mean": lambda X: [X.mean(0)],
    "total": lambda X: [X.sum(0)],
    "sd": lambda X: [X.std(0, ddof=1)],
    "many": lambda X: [X.min(0), X.max(0), X.sum(0), X.std(0), 100 * X.std(0, ddof=1) / X.mean(0)],
}


@pytest.mark.parametrize("kind", STATISTICS)
@pytest.mark.parametrize("form", ["%.17g", "%.4f", "%.3E"])
@pytest.mark.parametrize(("name", "on_top"), [("", False), ("Mittel", False), ("x", True)])
def test_statistics_are_told_by_their_numbers(X, kind, form, name, on_top):
    added = STATISTICS[kind](X)
    names = [name and f"{name}{i}" for i in range(len(added))]
    values, ids = ([*added, *X], names + IDS) if on_top else ([*X, *added], IDS + names)
    write(values, before={"id": ids}, float_format=form)
    places = [(2 if on_top else 14) + i for i in range(len(added))]
    with pytest.raises(ValueError, match=rf"line {places[0]} is a total or a mean") as error:
        read_table("t.csv")
    assert f"`skip_rows={places}`" in str(error.value)
    assert list(read_table("t.csv", skip_rows=places).column("id")) == IDS
    assert len(read_table("t.csv", skip_rows=[]).spectra) == len(ids)


def test_a_mean_under_each_group(run, X):
    groups = X.reshape(4, 3, -1)
    rows = np.hstack([groups, groups.mean(1, keepdims=True)]).reshape(16, -1)
    write(rows, before={"id": np.repeat(list("abcd"), 4)}, float_format="%.5f")
    error = run("info t.csv", fails=True)
    assert "--skip-rows 5,9,13,17" in error
    assert "--skip-rows none" in error
    assert "12 samples" in run("info t.csv --skip-rows 5,9,13,17")


def test_a_named_mean_amid_a_long_table(leaves):
    X = leaves(150, NM)[0]
    ids = [f"leaf{i}" for i in range(150)]
    write([*X[:70], X[:70].mean(0), *X[70:]], before={"id": [*ids[:70], "Avg", *ids[70:]]})
    with pytest.raises(ValueError, match=r"`skip_rows=\[72\]`"):
        read_table("t.csv")


def test_skipping_one_row_does_not_hide_a_mean(X):
    with pytest.raises(ValueError, match="line 15 is a total"):
        read(lines([X[0] * 0, *X, X.mean(0)], first=["dark", *IDS, "all"]), skip_rows=[2])


def test_a_mean_beside_scans_that_run_down(X):
    frame = pd.DataFrame([*X, X.mean(0)], [*IDS, "all"], pd.Index(NM, name="nm")).T
    frame.to_csv("t.csv")
    with pytest.raises(ValueError, match=r"column 14 is a total.*`skip_columns=\[14\]`"):
        read_table("t.csv")
    assert_array_equal(read_table("t.csv", skip_columns=[14]).spectra, X)


@pytest.mark.parametrize(
    "names", [["good", "poor", "average"] * 4, [*IDS[:11], "Total"], ["mean", *IDS[1:]]]
)
def test_a_word_alone_makes_no_summary(X, names):
    assert list(read(lines(X, first=names)).column("id")) == names


def test_copies_and_coarse_values_make_no_summary(X):
    parallel = np.outer([3.3, 1, 2.1, 5.7, 4.6, 1], X[0])
    for values in parallel, np.outer(range(1, 9), X[0]), np.tile(X, (3, 1)), X.round(2), X.round(1):
        assert len(read_table(write(values)).spectra) == len(values)


@pytest.mark.parametrize(
    ("name", "statistic"),
    [
        ("Median", lambda X: np.median(X, 0)),
        ("Max", lambda X: X.max(0)),
        ("Total:", lambda X: X.sum(0) + NM),  # The formula took in the header.
        ("Mean", lambda X: (X.sum(0) + 0.002) / len(X)),  # A sample was corrected afterwards.
    ],
)
def test_a_label_asks_for_less_of_the_numbers(X, name, statistic):
    with pytest.raises(ValueError, match=r"`skip_rows=\[14\]`"):
        read(lines([*X, statistic(X)], first=[*IDS, name]))


@pytest.mark.parametrize(
    "amounts",
    [[0, 1, 2, 3, 6], [1, 3, 2], [0, 4, 1, 3, 2], [5, 0, 10], [1, 3, 2, 5, 7, 6, 0, 8, 4]],
)
@pytest.mark.parametrize(("noise", "decimals"), [(0, 15), (0, 4), (3e-4, 3), (1e-4, 3), (1e-3, 5)])
@pytest.mark.parametrize("n_substances", [1, 2])
def test_standards_are_samples(amounts, noise, decimals, n_substances):
    peaks = 0.01 + 0.04 * np.exp(-(((NM - [[700], [900]]) / 60) ** 2))
    values = np.outer(amounts, peaks[0])
    values += (n_substances - 1) * np.outer(np.roll(amounts, 1), peaks[1])
    values += np.random.default_rng(0).normal(0, noise, values.shape)
    frame = pd.DataFrame(values.round(decimals), columns=NM).assign(id=IDS[: len(amounts)])
    assert len(read_table(frame).spectra) == len(amounts)


def test_the_advice_can_be_followed_after_other_rows_were_skipped(X):
    rows = lines([X[0] * 0, *X, X.mean(0)], first=["dark", *IDS, "all"])
    with pytest.raises(ValueError, match=r"`skip_rows=\[2, 15\]`.*`skip_columns=\[\]`"):
        read(rows, skip_rows=[2])
    assert len(read(rows, skip_rows=[2, 15]).spectra) == 12
    assert len(read(rows, skip_rows=[2], skip_columns=[]).spectra) == 13


def test_a_mean_of_standards_is_told_by_its_digits():
    standards = np.outer([1, 2, 3, 4, 6, 7, 9], 0.01 + NM / 3e4).round(3)
    with pytest.raises(ValueError, match="row 7 is a total or a mean"):
        read_table(pd.DataFrame([*standards, standards.mean(0)], columns=NM))


def test_a_row_without_a_scan_does_not_hide_a_mean(X):
    rows = lines([*X[:5], ["NA"] * 40, *X[5:], X.mean(0).round(5)], first=[*IDS, "a", "b"])
    with pytest.raises(ValueError, match="line 15 is a total"):
        read(rows)
