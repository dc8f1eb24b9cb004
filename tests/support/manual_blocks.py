"""Find a page's code, and run it as a reader would.

Python and `skhsi` commands really run. Commands that install, measure or run the project's own
tasks would take minutes or a network, so they are only checked: their extras, scripts, options and
tasks must exist. The gallery's scripts run when the manual is built.
"""

import ast
import glob
import io
import re
import shlex
import textwrap
import tomllib
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from manual_inputs import label_points

from skhsi.cli import main

ROOT = Path(__file__).resolve().parents[2]
PYTHON, SHELL, OUTPUT = {"python"}, {"sh", "console"}, {"text"}

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
_FENCE = re.compile(r"^ *```(\S*)[^\n]*\n(.*?)^ *```$", re.M | re.S)
_DIRECTIVE = re.compile(r"^\.\. code-block:: (\w+)\n\n((?: +.*\n|\n)+)", re.M)
_WRITES = {"--output", "-o", "--report", "--predictions", "--plots"}


class Block(NamedTuple):
    language: str
    code: str
    line: int


def blocks(page):
    text = page.read_text("utf-8")
    return [
        Block(found[1], textwrap.dedent(found[2]), text.count("\n", 0, found.start(2)))
        for found in (_DIRECTIVE if page.suffix == ".rst" else _FENCE).finditer(text)
    ]


def prose(page):
    return (_DIRECTIVE if page.suffix == ".rst" else _FENCE).sub("", page.read_text("utf-8"))


def run_page(page, languages=PYTHON | SHELL):
    """Run the blocks in order in the working folder, and return the variables that they leave.

    A block of text after one of Python must be what that printed.
    """
    names, printed = {"__name__": "__main__"}, None
    for block in blocks(page):
        if block.language in OUTPUT and printed is not None:
            assert block.code.split() == printed.split()
        printed = None
        if block.language in PYTHON & languages:
            # The empty lines make a traceback point into the page.
            code = compile("\n" * block.line + block.code, page, "exec")
            with redirect_stdout(io.StringIO()) as output:
                exec(code, names)
            printed = output.getvalue()
        elif block.language in SHELL & languages:
            for line in block.code.replace("\\\n", " ").splitlines():
                run_command(line)
    return names


def run_command(line):
    match shlex.split(line, comments=True):
        case []:
            pass
        case ["skhsi", *words]:
            _run_skhsi(words)
        case ["pip", "install", "--group", group]:
            assert group in _PROJECT["dependency-groups"]
        case ["pip", "install", *requirements]:
            _check_requirements(requirements)
        case ["python" | ".venv/bin/python", script, *words]:
            _check_script(ROOT / script, words)
        case ["./dev", *words]:
            assert not words or f"./dev {words[0]} " in (ROOT / "dev").read_text("utf-8"), line
        case _:
            raise AssertionError(f"No rule says how to test the command {line!r}.")


def _run_skhsi(words):
    words = [path for word in words for path in sorted(glob.glob(word)) or [word]]
    assert main(words) == 0, f"skhsi {shlex.join(words)}"
    outputs = [Path(words[i + 1]) for i, word in enumerate(words) if word in _WRITES]
    assert all(path.exists() for path in outputs)
    if words[0] == "sample":
        label_points(*outputs)


def _check_requirements(requirements):
    """skhsi's extras must exist, and any other package must be one that its tests install."""
    groups = _PROJECT["dependency-groups"]
    known = {re.match(r"[\w-]+", name)[0] for name in groups["demo"] + groups["test"]}
    for requirement in requirements:
        if own := re.match(r"(?:\.|skhsi)(?:\[(.*?)\])?( @ .*)?$", requirement):
            extras = own[1].split(",") if own[1] else []
            assert set(extras) <= set(_PROJECT["project"]["optional-dependencies"]), requirement
        else:
            assert requirement in known


def _check_script(script, words):
    assert {word for word in words if word.startswith("--")} <= _constants(script), script


def _constants(script):
    """Those in a script, and in the modules beside it that it imports."""
    found = set()
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.Constant):
            found.add(node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name in [getattr(node, "module", None), *(alias.name for alias in node.names)]:
                if (beside := script.with_name(f"{name}.py")).exists() and beside != script:
                    found |= _constants(beside)
    return found
