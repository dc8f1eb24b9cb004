"""Files that skhsi 0.2.0 wrote, of every kind of model that it could save."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skhsi
from skhsi._persistence.format2 import _factors

FOLDER = Path(__file__).parent / "version_2" / "further"
WRITER = runpy.run_path(FOLDER / "write.py")
EXPECTED = json.loads((FOLDER / "answers.json").read_text())


del EXPECTED["table_ridge"]["check PLS"]  # Peers need spectra, and a ridge model now keeps none.


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_gives_its_answers_and_so_does_its_copy(name):
    first = skhsi.load(FOLDER / f"{name}.skhsi")
    skhsi.save(first, "again")
    for model in (first, skhsi.load("again")):
        found = WRITER["answers"](name, model)
        for key, expected in EXPECTED[name].items():
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(found[key], expected, rtol=1e-5, atol=1e-6, err_msg=key)
            else:
                assert found[key] == expected, key


def test_the_factors_are_found_again_where_there_are_some():
    rng = np.random.default_rng(0)
    mixing, v = rng.normal(size=(6, 3, 3)), rng.lognormal(0, 3, (6, 1, 3))
    assert _factors(mixing * v @ mixing.transpose(0, 2, 1)) is None
    A, shares = _factors(B := mixing[0] * v @ mixing[0].T)
    assert_allclose(A * shares[:, None] @ A.T, B, atol=1e-9)
