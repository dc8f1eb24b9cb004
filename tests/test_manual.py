"""The manual's code runs, its guides give good answers, and its reference is complete.

Commands that only install or measure are checked to exist, and are not run: see manual_blocks.py.
"""

import importlib
import pkgutil
import re
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual_blocks import OUTPUT, PYTHON, ROOT, SHELL, blocks, prose, run_command, run_page
from sklearn.metrics import r2_score

import skhsi
from skhsi.cli._commands import skhsi as commands

DOC = ROOT / "doc"
PAGES = [
    *sorted(DOC.glob("*.md")),
    *sorted(DOC.glob("*.rst")),
    ROOT / "examples" / "GALLERY_HEADER.rst",
    ROOT / "CONTRIBUTING.md",
]
WITH_CODE = [page for page in PAGES if any(b.language in PYTHON | SHELL for b in blocks(page))]
each_page = pytest.mark.parametrize("page", [*PAGES, ROOT / "README.md"], ids=lambda p: p.name)


@pytest.fixture(scope="module")
def followed(manual_inputs, tmp_path_factory):
    """Follow a page, once, in its own copy of the inputs. Gives its variables and that folder."""

    @cache
    def follow(page):
        folder = shutil.copytree(manual_inputs, tmp_path_factory.mktemp(page.stem) / "files")
        with chdir(folder):
            return run_page(page), Path(folder)

    return follow


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_blocks_run(page, followed):
    followed(page)  # The runner asserts each command's status and outputs.


@each_page
def test_no_block_escapes(page):
    assert {block.language for block in blocks(page)} <= PYTHON | SHELL | OUTPUT | {"{toctree}"}
    assert not re.search(
        r"```|~~~|>>>|code-block|::\n\n +[^ :]", re.sub("toctree::", "", prose(page))
    )
    if page.suffix == ".md":
        assert not re.search(r"\n\n {4,}\S", prose(page)), "An indented block has no language."
    for block in blocks(page):
        assert block.language not in OUTPUT or not re.search(
            r"^(skhsi \w+ \S+\.|import )", block.code
        )


@each_page
def test_commands_and_options_in_the_prose_exist(page):
    options = {
        name: {flag for p in command.params for flag in p.opts + p.secondary_opts} | {"--help"}
        for name, command in commands.commands.items()
    }
    for span in re.findall(r"`([^`]+)`", prose(page)):
        first, *rest = span.split()
        flags = set(re.findall(r"(?<!\S)--[a-z-]+", span))
        if first in ("pip", "python", "./dev") and rest:
            run_command(" ".join([first, *rest]))
        elif first == "skhsi" and rest:
            assert flags <= options[rest[0]], span
        elif first.startswith("--") and not page.name.startswith(("results", "performance")):
            assert flags <= set().union(*options.values()), span


def test_getting_started_predicts_well(followed):
    names, _ = followed(DOC / "getting_started.md")
    assert names["gp"].score(names["X_new"], names["y_new"]) > 0.9
    assert names["crops"].score(names["X_test"], names["y_test"]) > 0.7


def test_the_guide_to_traits_predicts_them(followed):
    names, folder = followed(DOC / "traits.md")
    truth = pd.read_csv(folder / "validation.csv")[["N", "LMA"]]
    assert r2_score(truth, pd.read_csv(folder / "predictions.csv")[["N", "LMA"]]) > 0.9
    assert r2_score(truth, names["mean"]) > 0.9


def test_the_guide_to_classes_predicts_them(followed):
    names, folder = followed(DOC / "classes.md")
    truth = pd.read_csv(folder / "validation.csv")["species"]
    assert np.mean(pd.read_csv(folder / "classes.csv")["class"] == truth) > 0.9
    assert np.mean(names["classes"] == truth) > 0.9


def test_the_guide_to_a_calibration_predicts_each_new_sample(followed):
    _, folder = followed(DOC / "calibration.md")
    truth = pd.read_csv(folder / "validation.csv", index_col="sample")["N"]
    predicted = pd.read_excel(folder / "predictions.xlsx", index_col=0)["N"]
    assert len(predicted) == len(truth)
    assert r2_score(truth, predicted[truth.index]) > 0.9
    assert "RPD" in (folder / "validation.html").read_text("utf-8")


def test_the_guide_to_objects_describes_each_field(followed):
    names, folder = followed(DOC / "objects.md")
    assert names["fields"]["class"].tolist() == names["fields"]["crop"].tolist()
    rows = pd.read_csv(folder / "per_field.csv")
    assert r2_score(rows["N_measured"], rows["N"]) > 0.9


def test_the_guide_to_captures_names_each_seed(followed):
    names, folder = followed(DOC / "cameras.md")
    seeds = pd.read_csv(folder / "seeds.csv")
    assert seeds["class"].tolist() == [1, 2, 3] * 3
    assert seeds["pixels"].tolist() == [16] * names["count"]


@pytest.mark.parametrize(
    "line",
    [
        "skhsi info no_such_table.csv",
        "pip install '.[no_such_extra]'",
        "python benchmarks/no_such_script.py",
        "python benchmarks/tables.py --no-such-option",
        "./dev no_such_task",
        "no_such_program",
    ],
)
def test_a_wrong_command_would_fail(line):
    with pytest.raises((AssertionError, FileNotFoundError)):
        run_command(line)


def test_the_reference_lists_every_public_name():
    sections = (DOC / "api.rst").read_text("utf-8").split(".. currentmodule:: ")[1:]
    listed = {text.split()[0]: set(re.findall(r"^   (\w+)$", text, re.M)) for text in sections}
    modules = [
        f"skhsi.{module.name}"
        for module in pkgutil.iter_modules(skhsi.__path__)
        if not module.name.startswith("_") and module.name != "cli"
    ]
    public = {name: set(importlib.import_module(name).__all__) for name in ["skhsi", *modules]}
    assert listed == public
