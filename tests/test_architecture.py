"""What import-linter cannot say."""

import re
from pathlib import Path

import skhsi

PACKAGE = Path(skhsi.__file__).parent


def matching(pattern, folder=PACKAGE):
    files = [path for path in folder.rglob("*.py") if re.search(pattern, path.read_text("utf-8"))]
    return [path.relative_to(PACKAGE) for path in files]


def test_numerics_know_nothing_of_estimators():
    users = matching(r"from sklearn\.base import .*(Estimator|Mixin)")
    in_models = {path.as_posix() for path in users if path.parts[0] in ("_gp", "_mkl", "_bands")}
    estimators = {"_gp/regressor", "_mkl/classifier", "_bands/transformer", "_bands/selector"}
    assert in_models == {f"{name}.py" for name in estimators}


def test_only_the_command_names_flags():
    assert {path.parts[0] for path in matching(r"(?<![\w-])--[a-z]{2}")} == {"cli"}


def test_the_architecture_page_names_every_part():
    page = (PACKAGE.parent / "doc" / "architecture.md").read_text("utf-8")
    parts = {path.stem for path in PACKAGE.iterdir() if path.is_dir() or path.suffix == ".py"}
    assert {part for part in parts if f"`{part}`" not in page and "__" not in part} == set()
