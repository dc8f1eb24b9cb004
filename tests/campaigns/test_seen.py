"""Equal lab values never make rows one sample, in folds or in what ``check`` leaves out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from skhsi.campaigns import check_model, evaluate, from_table
from skhsi.io import read_table

NM = np.arange(600, 1000, 20)
BANDS = list(NM.astype(str))
TRAITS = {
    "mostly zero": lambda N: np.maximum(N - 2.6, 0),
    "grades": lambda N: np.digitize(N, [1.4, 1.8, 2.2, 2.6]) * 1.0,
    "designed": lambda N: np.resize([0, 2.5, 5, 10, 20.0], len(N)),
    "one decimal": lambda N: N.round(1),
    "continuous": lambda N: N,
}


@pytest.fixture
def batch(leaves):
    def make(trait, seed=0, n=40):
        X, traits = leaves(n, NM, seed)
        return pd.DataFrame(X, columns=BANDS).assign(y=TRAITS[trait](traits.N.to_numpy()))

    return make


def scanned_again(table, seed=0):
    noise = np.random.default_rng(seed).normal(0, 1e-3, (len(table), len(NM)))
    return table.assign(**(table[BANDS] + noise))


def jittered(table):
    return table.assign(y=table.y + 1e-6 * np.random.default_rng(0).random(len(table)))


def n_scored(old, new, **options):
    model = from_table(old, "y", classes=False, **options).fit(Ridge(1e-4))
    return check_model(model, new, **options).scores.n[0]


@pytest.mark.parametrize("trait", ["grades", "designed"])
@pytest.mark.parametrize("heading", ["treatment", "grade_id", "dose"])
def test_another_name_for_a_level_groups_nothing(batch, trait, heading):
    table = batch(trait)
    for names in (table.y.map("level {}".format), pd.factorize(table.y)[0]):
        for own in (table, jittered(table)):
            assert from_table(own.assign(**{heading: names}), "y", classes=False).groups is None


@pytest.mark.parametrize(
    ("trait", "n", "heading"),
    [("continuous", 8, "Sample ID"), ("continuous", 25, "tube"), ("grades", 12, "tube")],
)
def test_a_column_of_identifiers_groups_its_scans(batch, trait, n, heading):
    samples = batch(trait, n=n).assign(**{heading: [f"T{number}" for number in range(n)]})
    table = scanned_again(pd.concat([samples] * 3, ignore_index=True))
    for own in (table, jittered(table)):
        training = from_table(own, "y", classes=False)
        assert_array_equal(training.groups, np.tile(np.arange(n), 3))
        assert not any("look like" in note for note in training.notes)


def test_unnamed_replicates_get_a_note_and_no_groups(batch, run, caplog):
    table = scanned_again(pd.concat([batch("continuous", n=20)] * 3))
    assert from_table(table, "y").groups is None
    table.to_csv("t.csv", index=False)
    caplog.clear()
    assert "random samples" in run("evaluate t.csv -t y --folds 2")
    assert all(words in caplog.text for words in ("look like replicate", "--id", "--group"))


@pytest.mark.parametrize("trait", ["mostly zero", "grades"])
def test_neither_jitter_nor_the_order_of_rows_changes_the_folds(batch, trait):
    table = batch(trait, n=20).assign(name=[f"s{number}" for number in range(20)])
    first, second = (
        evaluate(from_table(own, "y", classes=False), n_folds=3).predictions.set_index("id").fold
        for own in (table, jittered(table)[::-1])
    )
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize("trait", TRAITS)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_new_samples_with_recurring_row_numbers_are_new(batch, trait, seed):
    old, new = (batch(trait, own).assign(sample=range(1, 41)) for own in (0, seed))
    assert n_scored(old, new) == 40
    assert n_scored(old, pd.concat([new, old[:5].assign(sample=range(41, 46))])) == 40
    assert from_table([old, new], "y", classes=False).groups is None


@pytest.mark.parametrize("trait", ["mostly zero", "grades", "one decimal"])
def test_recurring_names_count_for_nothing_if_many_namesakes_disagree(batch, trait):
    old, new = (batch(trait, own).assign(sample=[f"S{i}" for i in range(40)]) for own in (0, 1))
    assert n_scored(old, new) == n_scored(old, new, id="sample") == 40


@pytest.mark.parametrize("trait", TRAITS)
@pytest.mark.parametrize("names", ["L{}", "2024{:03}"])
def test_new_scans_of_training_samples_are_known_by_their_identifiers(batch, trait, names):
    table = batch(trait, n=60).assign(sample=list(map(names.format, range(60))))
    old, new = table[:40], scanned_again(table[30:])
    assert n_scored(old, new) == 20
    groups = from_table([old, new], "y", classes=False).groups
    assert_array_equal(groups, np.r_[np.arange(40), np.arange(30, 60)])


def test_row_numbers_count_if_the_caller_or_the_values_say_so(batch):
    def n_new(trait, **options):
        table = batch(trait, n=60).assign(sample=range(1, 61))
        return n_scored(table[:40], scanned_again(table), **options)

    assert n_new("grades", id="sample") == n_new("continuous") == 20
    old, new = (batch("continuous", seed).assign(sample=range(40)) for seed in (0, 1))
    assert n_scored(old, pd.concat([scanned_again(old[:3]), new[3:]])) == 37


def test_every_scan_of_a_blank_is_averaged_and_the_white_panel_is_not():
    rng, x = np.random.default_rng(0), np.arange(400, 800, 4)
    peak, amounts = np.exp(-(((x - 620) / 50) ** 2)), np.repeat([0, *rng.uniform(0.7, 1, 20)], 3)
    X = 0.004 + np.outer(amounts, 1 + peak) + rng.normal(0, 1e-3, (63, len(x)))
    X[2] += 0.1 * peak  # A trace that is left in the cell.
    X[5] = rng.normal(3, 1e-3, len(x))
    table = read_table(pd.DataFrame(X, columns=x).assign(id=np.arange(63) // 3))
    assert np.flatnonzero(table.strange).tolist() == [0, 1, 5]
    assert_allclose(table.averaged("id").spectra[:2], [X[:3].mean(axis=0), X[3:5].mean(axis=0)])
