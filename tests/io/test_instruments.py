"""Instrument files, written here from their formats' layouts, and the real ones if at hand."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skhsi
from skhsi.campaigns import from_table
from skhsi.io import is_table, read_table

NM = np.arange(600, 1000, 10.0)
WHITE = 3000 + 10 * (NM - 600)
R = np.round(0.3 + 0.1 * np.sin(NM / 50), 4)
CM = np.linspace(4000, 610, len(NM))


def sig(name, reflectance=R, nm=NM):
    rows = [
        f"{w:.1f}  5000.00  {5000 * r:.2f}  {100 * r:.2f}\n"
        for w, r in zip(nm, reflectance, strict=True)
    ]
    Path(name).write_text(f"/*** Spectra Vista SIG Data ***/\nname= x\ndata= \n{''.join(rows)}")


def sed(name, **columns):
    table = pd.DataFrame({"Wvl": NM} | columns).to_csv(sep="\t", index=False, float_format="%.6E")
    header = f"Comment: é\nVersion: 2.2\nChannels: {len(NM)}\nColumns [3]:\nData:\n"
    Path(name).write_text(header + table, "cp1252", newline="\r\n")


def asd(name, version=b"as7", shown=1, taken=True, target=WHITE * R, ms=0, gain=0):
    header, numbers = bytearray(484), "<f4" if version == b"ASD" else "<f8"
    header[:3], header[186], header[199] = version, shown, 0 if version == b"ASD" else 2
    header[191:199], header[204:206] = struct.pack("<2f", 600, 10), struct.pack("<H", len(NM))
    struct.pack_into("<I42x2H4x2f", header, 390, ms, gain, 2 * gain, 700, 900)
    reference = struct.pack("<hddH5s", -taken, 0, 0, 5, b"panel") + WHITE.tobytes()
    content = header + target.astype(numbers).tobytes()
    Path(name).write_bytes(content + (b"" if version == b"ASD" else reference))


def spc(name, rows=(R,), exponent=-128, x=None, kinds=(3, 129), version=0x4B):
    flags = (4 if len(rows) > 1 else 0) | (0 if x is None else 0x80)
    fields = flags, version, 0, exponent, len(NM), NM[0], NM[-1], len(rows), *kinds
    content = struct.pack("<BBBbIddIBB", *fields).ljust(512, b"\0")
    content += b"" if x is None else x.astype("<f4").tobytes()
    for number, row in enumerate(rows):
        own = exponent if len(rows) > 1 else 0
        stored = (
            row.astype("<f4") if exponent == -128 else (row * 2.0 ** (32 - exponent)).astype("<i4")
        )
        content += struct.pack("<BbH28x", 0, own, number) + stored.tobytes()
    Path(name).write_bytes(content)


def opus(name, **spectra):
    def parameter(key, value):
        if isinstance(value, bytes):
            return struct.pack("<4s2h4s", key, 3, 2, value)
        return struct.pack(
            *(("<4s2hi", key, 0, 2) if isinstance(value, int) else ("<4s2hd", key, 1, 4)), value
        )

    blocks = []
    for key, values in spectra.items():
        code = {"sm": 0x0407, "rf": 0x040B, "a": 0x100F, "first_derivative": 0x2100F}[key]
        status = {b"NPT": len(CM), b"FXV": CM[0], b"LXV": CM[-1], b"CSF": 1.0, b"DXU": b"WN"}
        status = b"".join(map(parameter, status, status.values())) + b"END\0\0\0\0\0"
        blocks += [(code | 0x10, status), (code, values.astype("<f4").tobytes())]
    start, directory = 504, struct.pack("<3i", 0x3400, 120, 24)
    for code, content in blocks:
        directory += struct.pack("<3i", code, len(content) // 4, start)
        start += len(content)
    header = struct.pack("<4sd3i", b"\n\n\xfe\xfe", 920622, 24, 40, len(blocks) + 1)
    Path(name).write_bytes((header + directory).ljust(504, b"\0") + b"".join(b for _, b in blocks))


def jcamp(name, data=None, kind="INFRARED SPECTRUM", x=NM, unit="NANOMETERS"):
    data = data or "\n".join(f"{w:g} {1e4 * r:.0f}" for w, r in zip(x, R, strict=True))
    Path(name).write_text(
        f"##TITLE=t\n##JCAMP-DX=4.24\n##DATA TYPE={kind}\n##XUNITS={unit}\n##YUNITS=ABSORBANCE\n"
        f"##YFACTOR=0.0001 $$ a comment\n##FIRSTX={x[0]}\n##LASTX={x[-1]}\n##NPOINTS={len(x)}\n"
        f"##XYDATA=(X++(Y..Y))\n{data}\n##END=\n"
    )


COUNTS = {"Norm. DN (Ref.)": WHITE, "Norm. DN (Target)": WHITE * R}
FILES = {
    "a.sig": (sig, {}, "reflectance", R),
    "renamed.txt": (sed, COUNTS, "reflectance", R),
    "own.SED": (sed, COUNTS | {"Reflect. %": 98 * R}, "reflectance", 0.98 * R),
    "both.sed": (sed, {"Tgt./Ref. %": 100 * R, "Reflect. %": 98 * R}, "reflectance", 0.98 * R),
    "fraction.sed": (sed, {"Reflect. [1.0]": R}, "reflectance", R),
    "counts.sed": (sed, {"Norm. DN (Target)": WHITE}, "counts", WHITE),
    "a.asd": (asd, {}, "reflectance", R),
    "raw.asd": (asd, {"shown": 0}, "reflectance", R),
    "log.asd": (asd, {"shown": 8}, "absorbance", -np.log10(R)),
    "stale.asd": (asd, {"taken": False}, "counts", WHITE * R),
    "old.001": (asd, {"version": b"ASD", "target": R}, "reflectance", R),
    "a.spc": (spc, {}, "reflectance", R),
    "whole.spc": (spc, {"exponent": 2, "kinds": (3, 2)}, "absorbance", R),
    "listed.spc": (spc, {"x": NM}, "reflectance", R),
    "a.jdx": (jcamp, {}, "absorbance", R),
    "a.0": (opus, {"sm": WHITE * R, "rf": WHITE, "a": 1 - R}, "absorbance", 1 - R),
    "ratio.12": (opus, {"sm": WHITE * R, "rf": WHITE}, "sample over reference", R),
    "both.0": (opus, {"a": R, "first_derivative": -R}, "absorbance", R),
    "slope.0": (opus, {"first_derivative": R}, "a derivative of order 1", R),
    "single.0": (opus, {"sm": WHITE}, "counts", WHITE),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_what_it_intends(name, caplog):
    write, options, quantity, expected = FILES[name]
    write(name, **options)
    table = read_table(name)
    assert is_table(name)
    assert_allclose(table.spectra, [expected], rtol=1e-6)
    assert_allclose(table.bands.wavelengths, 1e7 / CM if write is opus else NM)
    assert (table.quantity, table.bands.unit) == (quantity, "cm-1" if write is opus else "nm")
    assert ("only counts" in caplog.text) == (quantity == "counts")
    assert list(table.column("name")) == [name if name == "old.001" else Path(name).stem]


@pytest.mark.parametrize("name", ["own.SED", "a.asd", "a.spc", "a.jdx", "a.0", "a.sig"])
@pytest.mark.parametrize("lost", [9, 100, 10**6])
def test_a_cut_file_is_named(name, lost):
    write, options, *_ = FILES[name]
    write(name, **options)
    Path("scans").mkdir()
    for copy in ("first", "last"):
        shutil.copy(name, f"scans/{copy}{Path(name).suffix}")
    Path(f"scans/cut{Path(name).suffix}").write_bytes(Path(name).read_bytes()[:-lost])
    with pytest.raises(ValueError, match=r"^scans.cut\.\w+ (is damaged|is in none|ends before)"):
        read_table("scans")


def test_a_sig_file_that_ends_within_a_number_or_after_a_line_is_named():
    sig("a.sig")
    sig("b.sig")
    text = Path("a.sig").read_text()
    for cut, message in ((text[:-2], "cut off"), (text.rsplit("\n", 2)[0], "ends before")):
        Path("c.sig").write_text(cut)
        with pytest.raises(ValueError, match=f"c.sig.*{message}"):
            read_table(["a.sig", "c.sig", "b.sig"])


def test_decimal_commas_and_other_line_ends():
    sig("a.sig")
    text = Path("a.sig").read_text().replace(".", ",").rstrip()
    Path("a.sig").write_text(text, "utf-8-sig", newline="\r")
    assert_allclose(read_table("a.sig").spectra, [R])


@pytest.mark.parametrize("version", [b"as7", b"ASD"])
def test_asd_counts_do_not_depend_on_the_settings(version):
    for ms, gain in (9, 16), (17, 100), (136, 512):
        per_count = np.select([NM <= 700, NM <= 900], [1 / max(ms // 17 * 17, 8.5), gain], 2 * gain)
        per_count[NM > 700] /= 2048
        asd("a.asd", version, 0, False, WHITE / per_count, ms, gain)
        assert_allclose(read_table("a.asd").spectra, [WHITE], rtol=1e-6)


def test_spc_files_of_several_spectra_or_another_kind():
    spc("run.spc", [R, R / 2], kinds=(0, 0))
    table = read_table("run.spc", unit="cm-1")
    assert list(table.column("name")) == ["run_1", "run_2"]
    assert_allclose(table.spectra, [R, R / 2], rtol=1e-6)
    assert_allclose(table.bands.wavelengths, 1e7 / NM)
    spc("old.spc", version=0x4D)
    with pytest.raises(ValueError, match=r"old\.spc.*only the little-endian"):
        read_table("old.spc")


def test_a_folder_is_a_table_on_its_usual_bands(caplog):
    Path("scans/day2").mkdir(parents=True)
    sig("scans/leaf1.sig", 0.1 + (NM[1:] - 4) / 2000, NM[1:] - 4)
    sig("scans/leaf10.sig")
    asd("scans/leaf2.asd", target=WHITE * R / 2)
    Path("scans/lab.csv").write_text("id,N\n")
    Path("scans/._leaf10.sig").write_bytes(b"\0\5")
    table = read_table("scans")
    assert list(table.column("name")) == ["leaf1", "leaf2", "leaf10"]
    assert_array_equal(table.bands.good, NM > 600)
    assert_allclose(table.spectra[:, 1:-1], np.array([0.1 + NM / 2000, R / 2, R])[:, 1:-1])
    assert "scans: day2, lab.csv." in caplog.text
    assert "Interpolated scans/leaf1.sig" in caplog.text


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: sig("odd.sig", R[20:], NM[20:]), "odd.sig .20 bands, .* 800–990 nm. cover too"),
        (lambda: sig("odd.sig", R[::3], NM[::3]), "odd.sig .* are coarser"),
        (lambda: asd("odd.asd", taken=False), "unlike odd.asd .counts"),
        (lambda: jcamp("odd.jdx"), "unlike odd.jdx .absorbance"),
    ],
)
def test_a_file_unlike_the_others_is_refused_by_name(write, message):
    sig("a.sig")
    sig("b.sig")
    write()
    with pytest.raises(ValueError, match=message):
        read_table(".")


def test_a_folder_without_scans_or_with_too_many(monkeypatch):
    Path("notes.txt").write_text("ASD files are elsewhere")
    with pytest.raises(ValueError, match=r"holds no instrument file .*only: notes\.txt"):
        read_table(".")
    for number in range(9):
        sig(f"{number}.sig")
    monkeypatch.setattr("skhsi.io._tables.cells.MAX_TABLE_BYTES", 2000)
    with pytest.raises(ValueError, match="too large"):
        read_table(".")


def test_commands_take_a_folder_and_keep_the_white_panel_out_of_a_mean(run, leaves, caplog):
    X, traits = leaves(16, NM)
    Path("scans").mkdir()
    for number, spectrum in enumerate(X.round(4)):
        sig(f"scans/leaf{number}_1.sig", spectrum)
        sig(f"scans/leaf{number}_2.sig", spectrum + 0.002)
    sig("scans/leaf3_0.sig", np.random.default_rng(0).normal(1, 0.002, len(NM)))
    traits.assign(leaf=[f"leaf{n}" for n in range(16)])[:12].to_csv("lab.csv", index=False)
    training = from_table("scans", "N", traits="lab.csv", id="leaf", id_pattern="(.*)_")
    assert_allclose(training.X, X[:12] + 0.001, atol=1e-4)
    assert "file leaf3_0.sig (leaf3)" in caplog.text
    joined, files = "--id leaf --id-pattern (.*)_", " ".join(map(str, Path("scans").iterdir()))
    run(f"fit {files} --traits lab.csv {joined} -t N -o m.skhsi")
    assert skhsi.load("m.skhsi").reflectance_scale == 1
    run(f"predict m.skhsi scans {joined} -o p.csv")
    assert_allclose(pd.read_csv("p.csv").N, traits.N, atol=0.1)
    assert "means of" not in caplog.text
    run("predict m.skhsi scans --id-pattern (.*)_ -o unnamed.csv")
    assert pd.read_csv("unnamed.csv").rename(columns={"name": "leaf"}).equals(pd.read_csv("p.csv"))
    assert "Wrote 1 row to" in run("predict m.skhsi scans/leaf0_1.sig -o one.csv")
    assert "means of 2.1 scans a sample, and scans/leaf0_1.sig gives 1." in caplog.text
    assert "1 sample\n" in run("info scans/leaf0_1.sig")
    assert "leaf15" in run(f"suggest m.skhsi scans {joined} -o next.csv")
    run(f"suggest m.skhsi {files} {joined} -o next.csv")
    assert "reflectance" in run("info scans")


def test_real_text_files_match_their_own_columns(shared_data):
    folder = shared_data / "instruments"
    table = read_table(folder / "svc_leaves")
    for file, spectrum in zip(table.files, table.spectra, strict=True):
        nm, reference, target, _ = np.loadtxt(file, skiprows=25).T
        assert_allclose(spectrum, target / reference, atol=1e-4)
        assert_array_equal(table.bands.wavelengths, nm)
    own, plain = (np.loadtxt(file, skiprows=27).T for file in sorted(folder.glob("*.sed")))
    assert_allclose(
        read_table(sorted(folder.glob("*.sed"))).spectra, [own[3] / 100, plain[2] / plain[1]]
    )


def test_the_real_white_reference_is_named(run, shared_data):
    folder = shared_data / "instruments" / "svc_leaves"
    names = sorted(file.stem for file in folder.iterdir())
    pd.DataFrame({"leaf": names, "N": np.linspace(1.1, 2.9, 10)}).to_csv("lab.csv", index=False)
    out = run(f"fit {folder} --traits lab.csv --id leaf -t N -o m.skhsi")
    first_suspect = out.split(" gross")[1].splitlines()[1]
    assert first_suspect.split()[0] == "ACPL_D2_P1_T_1_WR_000"
