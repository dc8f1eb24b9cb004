"""Which scanned samples to send to the lab next."""

from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.predictor import Predictor
from skhsi._apply.table import MatchedTable, with_predictions
from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats
from skhsi.io import Sheet, SpectralTable
from skhsi.io._reader import as_table
from skhsi.io._tables.join import Join


def suggest(
    model: Any,
    scans: PathLike | pd.DataFrame | SpectralTable,
    n_samples: int = 10,
    *,
    target: str | None = None,
    traits: PathLike | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
) -> pd.DataFrame:
    """List the samples whose measurement should most improve a trait's predictions for the rest.

    Each pick allows for the earlier ones, and for other traits known on the same sample. A sample
    is never listed if its trait is known, or if an exact model was trained on it for that trait.

    Parameters
    ----------
    model : estimator or path
        A fitted ``MultitaskGPRegressor``, as ``skhsi fit`` gives for traits.
    scans : path, DataFrame, or the result of :func:`skhsi.io.read_table`
        Up to 10,000 candidates, matched to the model's bands and scale.
    n_samples : int, default=10
    target : str, optional
        The trait, if the model has several.
    traits, id, traits_id, id_pattern : optional
        As in :func:`from_table`.

    Returns
    -------
    DataFrame
        ``rank``, the place in the file, its other columns, and the trait's prediction with its
        standard deviation. The most useful sample comes first.
    """
    predictor = Predictor(model)
    gp = predictor.final
    if not isinstance(gp, MultitaskGPRegressor):
        raise ValueError(f"Suggestions need a MultitaskGPRegressor; got {predictor.description}.")
    names = predictor.trait_names(2 * len(gp.task_correlations_))
    task = _task(names, target)
    table = as_table(scans)
    join = Join(table, traits, id, traits_id, id_pattern)
    known = _known(join, names)
    matched = MatchedTable(predictor, table, join)
    table, match = matched.table, matched.match
    rows = np.flatnonzero(matched.complete & np.isnan(known[:, task]))
    if len(rows) and gp.n_inducing_ is None:
        rows = rows[~gp.was_trained_on(matched.inputs(rows), task)]
    elif len(rows):
        note("A model of this size does not keep its samples. `traits` names the measured ones.")
    if not len(rows):
        raise ValueError(f"Every sample of {table.path} has its {names[task]} already.")
    if len(rows) < n_samples:
        note(f"{names[task]} is unknown for only {how_many(len(rows), 'sample')}.")
    X = matched.inputs(rows)
    picks = gp.suggest_samples(X, min(n_samples, len(rows)), task, known[rows])
    mean, std = (
        part.reshape(len(rows), -1)[picks, task]
        for part in gp.predict(X, return_std=True, y_known=known[rows])
    )
    if match.added_variance is not None:
        std = np.sqrt(std**2 + match.added_variance[task])
    columns = table.columns.iloc[rows[picks]]
    added = {"rank": np.arange(1, len(picks) + 1), str(columns.index.name): columns.index}
    added |= {names[task]: mean, f"{names[task]}_std": std}
    result = with_predictions(
        columns.loc[:, (columns != "").any()], pd.DataFrame(added, columns.index)
    )
    # Move the rank and the place in the file before the table's own columns.
    *own, rank, place, mean_column, std_column = range(result.shape[1])
    return result.iloc[:, [rank, place, *own, mean_column, std_column]]


def _task(names: list[str], target: str | None) -> int:
    """The position of the target among the model's traits."""
    if target in names:
        return names.index(target)
    found = [i for i, name in enumerate(names) if target is None or plain(name) == plain(target)]
    if len(found) != 1:
        raise ValueError(f"Choose one of the model's traits with `target`: {listed(names, 30)}.")
    return found[0]


def _known(join: Join, names: list[str]) -> Floats:
    """The lab values that each sample already has, of shape (n_samples, n_traits), or NaN."""
    known = pd.DataFrame(np.nan, range(join.owner.max() + 1), names)
    if given := join.measured(names):
        known[given] = join.targets(given, classes=False).values
    return known.to_numpy()
