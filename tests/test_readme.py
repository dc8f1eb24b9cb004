"""The README's code runs as pasted."""

import shutil
from pathlib import Path

from manual_blocks import PYTHON, ROOT, SHELL, run_page
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

README = ROOT / "README.md"


def test_the_python_example_fits_a_model_in_an_empty_folder():
    names = run_page(README, PYTHON)
    models = [value for value in names.values() if isinstance(value, BaseEstimator)]
    assert models
    check_is_fitted(models[-1])


def test_the_commands_write_their_results(manual_inputs):
    shutil.copytree(manual_inputs, ".", dirs_exist_ok=True)
    before = set(Path().iterdir())
    run_page(README, SHELL)
    assert set(Path().iterdir()) > before
