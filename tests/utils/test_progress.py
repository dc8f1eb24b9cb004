"""A slow fit shows its steps on a terminal, and only there."""

import sys

import pytest

from skhsi import LpMKLClassifier, MultitaskGPRegressor
from skhsi._utils import log as progress


@pytest.mark.parametrize("model", [MultitaskGPRegressor(), LpMKLClassifier()])
@pytest.mark.parametrize(("terminal", "patience"), [(True, -1), (False, -1), (True, 1e9)])
def test_progress(mixtures, capsys, monkeypatch, model, terminal, patience):
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    X, Y = mixtures(30)
    model.fit(X, (Y[:, 0] > 5).astype(int))
    out, err = capsys.readouterr()
    assert not out
    assert ("samples" in err) == (terminal and patience < 0)
    assert not err.rstrip("\r").rpartition("\r")[2].strip()  # It leaves a blank line.
