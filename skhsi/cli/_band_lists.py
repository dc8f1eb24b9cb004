"""Parse the options whose value is a list of wavelengths, widths, bands or lines."""

import os
import re
from pathlib import Path
from typing import Any

import click
import numpy as np

from skhsi.io._values import is_count

_MOST_COUNTED = 10**7


def numbers_for_bands(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    """Numbers with commas between them, or a text file with a line for each band."""
    if value is None:
        return None
    try:
        if not os.path.isfile(value):
            numbers = [float(item) for item in value.split(",")]
            return numbers[0] if len(numbers) == 1 else numbers
        context.meta.setdefault("inputs", []).append(Path(value))
        lines = Path(value).read_text("utf-8-sig").strip().splitlines()
        rows = [re.split(r"\s*[,;\s]\s*", line.strip()) for line in lines if line.strip()]
        rows = rows[1:] if re.search("[a-df-z]", lines[0], re.IGNORECASE) else rows
        if len(rows) == 1:
            return [float(item) for item in rows[0]]
        if len({len(row) for row in rows}) > 1:
            raise ValueError("its lines differ in length")
        columns = [list(map(float, column)) for column in zip(*rows, strict=True)]
        columns = columns[len(columns) > 1 and is_count(np.array(columns[0])) :]
        if len(columns) not in (1, 2):
            raise ValueError("each line must hold one number, or a wavelength and its FWHM")
        if re.match(r"\W*(fwhm|width)", lines[0], re.IGNORECASE):
            columns.reverse()
        # Without a header, "400,02" could be one number or two.
        if len(rows) == len(lines) and all(re.fullmatch(r"\d+,\d+", x.strip()) for x in lines):
            raise ValueError("write decimals with a point, or name the two columns in a first line")
        return columns[-1 if option.name == "fwhm" else 0]
    except (ValueError, IndexError) as error:
        raise click.BadParameter(f"neither numbers nor a file of them ({error}).") from None


def counted(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    """Numbers and ranges such as 104-108,220, or 'none'."""
    if value is None:
        return None
    numbers: list[int] = []
    for item in [] if value.lower() == "none" else value.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", item)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _MOST_COUNTED:
            raise click.BadParameter(f"{item!r} is not a number or a range such as 104-108.")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers
