"""An output replaces only an earlier one, and one that cannot be written is found at once."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import skhsi
from skhsi.io import write_table

NM = np.arange(600, 1000, 50)
LINES = [
    "fit t.csv -t N -o out.skhsi",
    "predict m.skhsi scene.tif -o out.tif",
    "predict m.skhsi t.csv -o out.csv",
    "predict m.skhsi t.csv -o out.xlsx",
    "suggest m.skhsi new.csv -n 2 -o out.csv",
    *(
        f"evaluate t.csv -t {t} --folds 2 {o} out.csv"
        for t in "Nk"
        for o in ("-o", "--predictions")
    ),
    *(
        f"check map.tif --labels p.csv --crs 32616 -t N {o} out.csv"
        for o in ("-o", "--predictions")
    ),
    *(f"evaluate t.csv -t N --folds 2 --plots out.{end}" for end in ("png", "pdf", "svg")),
]


def contents():
    return {name: Path(name).read_bytes() for name in os.listdir() if os.path.isfile(name)}


@pytest.fixture(autouse=True)
def _inputs(leaves, geotiff):
    X, traits = leaves(24, NM)
    table = pd.DataFrame(X, columns=NM).assign(N=traits.N, k=np.where(traits.N > 2, "a", "b"))
    table[:20].to_csv("t.csv", index=False)
    table[20:][NM].to_csv("new.csv", index=False)
    Path("p.csv").write_text("x,y,N\n500010,4499990,1.5\n500030,4499990,2.5\n")
    skhsi.save(skhsi.MultitaskGPRegressor().fit(table[NM][:20], traits.N[:20]), "m.skhsi")
    skhsi.predict_image("m.skhsi", geotiff(X.reshape(4, 6, -1), wavelengths=NM), "map.tif")


def someone_elses(name):
    if name.endswith(".xlsx"):
        pd.DataFrame({"id": ["a"], "N": [1.5]}).to_excel(name)
    elif name.endswith(".tif"):
        Path(name).write_bytes(Path("scene.tif").read_bytes())
    elif name.endswith((".png", ".pdf", ".svg")):
        Figure().savefig(name)
    else:
        Path(name).write_text("id,N,N_std\na,1.5,0.1\n")


@pytest.mark.parametrize("line", LINES)
def test_only_an_earlier_output_is_replaced(run, line):
    name = line.split()[-1]
    someone_elses(name)
    before = contents()
    assert "--overwrite" in run(line, fails=True)
    assert contents() == before
    run(f"{line} --overwrite")
    assert Path(name).read_bytes() != before[name]
    run(line)
    os.chmod(name, 0o444)
    before = contents()
    assert "write-protected" in run(f"{line} --overwrite", fails=True)
    assert contents() == before


def test_an_output_that_the_lab_has_added_to_is_kept(run):
    for name in ("p.xlsx", "out.csv"):
        run(f"predict m.skhsi t.csv -o {name}")
    book = openpyxl.load_workbook("p.xlsx")
    book.create_sheet("lab").append(["a", 1.5])
    book.save("p.xlsx")
    pd.read_csv("out.csv").assign(checked=1).to_csv("out.csv", index=False)
    for name in ("p.xlsx", "out.csv"):
        assert "--overwrite" in run(f"predict m.skhsi t.csv -o {name}", fails=True)


def test_a_scene_in_a_folder_of_maps_is_kept(run):
    os.mkdir("maps")
    someone_elses("maps/scene_map.tif")
    assert "--overwrite" in run("predict m.skhsi scene.tif -o maps", fails=True)
    run("predict m.skhsi scene.tif -o maps --overwrite")


def test_python_keeps_the_same_files():
    table, model = pd.DataFrame({"a": [1]}), Ridge().fit([[0], [1]], [0, 1])
    for name, write in (
        ("a.skhsi", lambda name, **options: skhsi.save(model, name, **options)),
        ("a.csv", lambda name, **options: write_table(table, name, **options)),
        ("b.csv", lambda name, **options: skhsi.predict_table("m.skhsi", "t.csv", name, **options)),
    ):
        Path(name).touch()
        write(name)
        write(name)
        someone_elses(name)
        with pytest.raises(ValueError, match="`overwrite=True`"):
            write(name)
        write(name, overwrite=True)


@pytest.mark.parametrize("line", LINES)
def test_an_unwritable_output_is_found_before_the_work(run, monkeypatch, line):
    def refused(path, **_):
        raise PermissionError(13, "Permission denied", str(path))

    def too_late(*_, **__):
        raise AssertionError

    monkeypatch.setattr(Path, "touch", refused)
    for work in (
        "cli._commands.training_set",
        "cli._commands.read_labels",
        "_apply.table.read_table",
    ):
        monkeypatch.setattr(f"skhsi.{work}", too_late)
    for work in ("_apply.scene_run.match_source", "campaigns.suggest"):
        monkeypatch.setattr(f"skhsi.{work}", too_late)
    assert f"{line.split()[-1]}: Permission denied" in run(line, fails=True)


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files, as POSIX can")
@pytest.mark.parametrize(("lines", "sizes"), [(LINES, [0, 300, 1000]), (LINES[1:2], None)])
def test_a_full_disk_gives_one_line_and_leaves_no_parts(leaves, geotiff, lines, sizes):
    """Past the first block, GDAL prints lines of its own, but must not crash."""
    geotiff(leaves(3600, NM)[0].reshape(60, 60, -1), wavelengths=NM)
    before, runs = (
        contents(),
        [(s, line) for s in sizes or range(4100, 20_000, 800) for line in lines],
    )
    program = f"""
import resource, skhsi.plots
from skhsi.cli import main
for size, line in {runs}:
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
    assert main(line.split()) == 1
"""
    done = subprocess.run([sys.executable, "-Bc", program], capture_output=True, text=True)
    said = [
        line
        for line in done.stderr.replace("_unlike", "").splitlines()
        if sizes or line.startswith("Error")
    ]
    assert said == [
        f"Error: {line.split()[-1]} could not be written. Is the disk full?" for _, line in runs
    ]
    assert done.returncode == 0
    assert contents() == before


@pytest.mark.parametrize(
    ("make", "what"),
    [
        (lambda: np.zeros((2**20, 1)), "1,048,576 rows"),
        (lambda: np.zeros((1, 2**14 + 1)), "16,385 columns"),
        (lambda: [["a" * 2**15]], "32,768 characters"),
    ],
)
def test_a_table_too_large_for_xlsx(make, what):
    before = contents()
    with pytest.raises(ValueError, match=rf"big.xlsx would have {what}.*Write .csv"):
        write_table(pd.DataFrame(make()), "big.xlsx")
    assert contents() == before


def test_too_many_rows_are_refused_before_predicting(run, monkeypatch):
    monkeypatch.setattr("skhsi.io._tables.writer._MOST_ROWS", 19)
    monkeypatch.setattr("skhsi._apply.table.MatchedTable", None)
    assert "20 rows" in run("predict m.skhsi t.csv -o p.xlsx", fails=True)
