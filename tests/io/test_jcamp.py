"""JCAMP-DX, against the examples of its specification and the headers of official test files."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skhsi.io import read_table

NAN = np.nan


def block(data, count, title="t", form="XYDATA=(X++(Y..Y))", **labels):
    labels = {"XUNITS": "1/CM", "YUNITS": "ABSORBANCE", "FIRSTX": 1000} | labels
    labels = {"LASTX": 999 + count, "NPOINTS": count} | labels
    records = "".join(f"##{label}={value}\n" for label, value in labels.items())
    return f"##TITLE={title}\n{records}##{form}\n{data}\n##END=\n"


def read(text, **options):
    Path("a.jdx").write_text(text)
    return read_table("a.jdx", **options)


def linked(*blocks):
    return f"##TITLE=all\n##DATA TYPE=LINK\n##BLOCKS={len(blocks)}\n{''.join(blocks)}##END=\n"


@pytest.mark.parametrize(
    "data",
    [
        "1000 1 2 3 3 2 1 0 -1 -2 -3",
        "1000+1+2+3+3+2+1+0-1-2-3",
        "1000ABCCBA@abc",
        "1000AJJ%jjjjjj\n1009c",
        "1000AJT%jX\n1009c",
        "1000AJT%jX",
        "1.0E3, 1E0,2e+00,0.3E1, 3\n1004 2 1 0 -1 -2 -30E-01 $$ a comment",
    ],
)
def test_the_forms_of_the_specifications_example(data):
    assert read(block(data, 10)).spectra.tolist() == [[1, 2, 3, 3, 2, 1, 0, -1, -2, -3]]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("1000A0JB0J\n1003B1K", [10, 11, 20, 21, 23]),
        ("1000A0JB0\n1003B0K", [10, 11, 20, 20, 22]),  # No check follows a plain value.
        ("1000A0JB0\n1002B0K", [10, 11, 20, 22]),  # But some writers add one.
        ("1000A0JB0U", [10, 11, 20, 20, 20]),
        ("1000A0JS2\n1012B2", range(10, 23)),
        ("1000E5e6\n1002E7", [55, -56, 57]),
        ("1000A0J\n1001A1TK", [10, 11, 11, 13]),
        ("1000A0JSKS\n1002@", [10, 11, 13]),  # As the official SPECFILE.DX ends.
        ("1000 5 ? 7\n1003 ? 9", [5, NAN, 7, NAN, 9]),
        ("1000A0J?TB0J\n1005B1", [10, 11, NAN, NAN, 20, 21]),
    ],
)
def test_mixed_forms_and_gaps(data, expected):
    assert_array_equal(read(block(data, len(expected))).spectra, [expected])


@pytest.mark.parametrize("seed", range(5))
def test_random_mixtures_of_the_forms(seed):
    def coded(number, positive, negative):
        return (negative if number < 0 else positive)[int(str(abs(number))[0])] + str(abs(number))[
            1:
        ]

    rng = np.random.default_rng(seed)
    y, lines = [7], ["1000G"]
    while len(y) < 300:
        is_difference, count = rng.random() < 0.7, int(rng.choice([1, 1, 2, 14]))
        number = int(rng.integers(-120, 120))
        letters = ("%JKLMNOPQR", " jklmnopqr") if is_difference else ("@ABCDEFGHI", " abcdefghi")
        lines[-1] += coded(number, *letters) + (coded(count, " STUVWXYZs", "") if count > 1 else "")
        y += [y[-1] + number * (i + 1) if is_difference else number for i in range(count)]
        if len(lines[-1]) > 40:
            y += [] if is_difference else [3]
            lines.append(f"{999 + len(y)}" + coded(y[-1], "@ABCDEFGHI", " abcdefghi"))
    assert_array_equal(read(block("\n".join(lines), len(y))).spectra, [y])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (block("1000A0JKT\n1003A6jl%", 7), "fail their check"),
        (block("1000A0JKT\n1003A6", 4), "fail their check"),
        (block("1000 1 2 3", 4), "3 of its 4 points"),
        (block("1000 1 2 3 #", 3), "does not hold numbers"),
        (block("1000A0Js999999999999", 3), "damaged"),
        (linked(block("1000 1 2 3", 3), block("1000 1 2 3", 3))[:100], "cut off"),
        (linked(block("1000 1 2 3", 3), block("1000 1 2", 2)), "jdx holds spectra on different"),
        (block("1000, 5", 1, form="PEAK TABLE=(XY..XY)"), "jdx has no XYDATA"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_labels_in_any_spelling_and_text_after_the_end():
    text = block("1000 1 2 4", 3, **{"y_factor ": " 0.5", "Data Type": "Raman spectrum"})
    table = read(text.replace("\n", "\r\n") + "$$ Written by hand\n\nRegards\n\x1a")
    assert (table.spectra.tolist(), table.bands.unit) == ([[0.5, 1, 2]], "raman")


def test_an_axis_that_cannot_be_wavenumbers_takes_the_users_unit():
    text = block("-1 1 2 4", 3, FIRSTX=-1, LASTX=1)
    assert read(text).bands.unit == "unknown"
    assert read(text, unit="raman").bands.wavelengths.tolist() == [-1, 0, 1]


def test_linked_spectra_are_scans():
    table = read(linked(block("1000 1 2 4", 3), block("1000 2 3 5", 3)))
    assert table.spectra.tolist() == [[1, 2, 4], [2, 3, 5]]
    assert list(table.column("name")) == ["a_1", "a_2"]


@pytest.mark.parametrize("mark", ".,")
def test_sample_dark_and_reference_are_one_scan(mark):
    def part(name, y, ms=200):
        data = "\n".join(f"{400.5 + i}, {value:.1f}" for i, value in enumerate(y))
        labels = {"XUNITS": "NANOMETERS", "YUNITS": "Transmission (%)", ".ACQUISITION TIME": ms}
        title = f"SPECTRASUITE EXPORTED SPECTRA: {name} SPECTRUM"
        text = block(data, 3, title, "XYPOINTS= (XY..XY)", FIRSTX=400.5, **labels)
        return re.sub(r"(?<=\d)\.", mark, text)

    parts = [part("PROCESSED", [60, 45, 30]), part("DARK", [10, 20, 30])]
    table = read(linked(*parts, part("REFERENCE", [110, 120, 30])))
    assert_allclose(table.spectra, [[0.5, 0.25, NAN]])
    assert (table.quantity, table.bands.wavelengths[0]) == ("transmittance", 400.5)
    with pytest.raises(ValueError, match="another integration time"):
        read(linked(*parts, part("REFERENCE", [110, 120, 30], ms=100)))


@pytest.mark.parametrize(
    "name", ["BRUKER2.JCM", "dupinc2.jdx", "fixinc2.jdx", "1-butanol.jdx", "tannic_acid.jdx"]
)
def test_real_files_agree_with_their_headers(shared_data, name):
    path = shared_data / "instruments" / name
    stated = dict(re.findall(r"##(NPOINTS|FIRSTY|MAXY)= *(\S+)", path.read_text("latin-1")))
    (y,) = read_table(path).spectra
    assert len(y) == int(stated["NPOINTS"])
    assert_allclose(
        [y[0], y.max()], [float(stated["FIRSTY"]), float(stated.get("MAXY", y.max()))], 0.01
    )
