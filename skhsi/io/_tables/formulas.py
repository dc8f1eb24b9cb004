"""Text in a CSV file that a spreadsheet would take for a formula.

CSV has no cell types. An apostrophe in front stops a formula, but other programs read it as part
of the text. So only text that could call a function or reach another file or program gets one,
and skhsi's readers take it off again. Names such as =A1 and +N stay as they are.
"""

import re
from typing import Any

_FORMULA = re.compile(r"\s*(?:[=@]\s*\S|[+-][^\W\d])")
# After a sign, "+N (high)" and "-P(low)" are treatments, and no function's name.
_CALL = re.compile(
    r"\s*(?:[=@].*[(|!\[#]|[+-].*(?:[a-z]\w[\w.]{0,30}\s?\(|[|!].))", re.DOTALL | re.IGNORECASE
)


def looks_like_formula(cell: Any) -> bool:
    """Whether a spreadsheet would show something other than this text."""
    return isinstance(cell, str) and bool(_FORMULA.match(cell) or _CALL.match(cell))


def escaped(cell: Any) -> Any:
    """The cell, after an apostrophe if it is text that a spreadsheet could run."""
    return f"'{cell}" if isinstance(cell, str) and _CALL.match(cell) else cell


def unescaped(cell: str) -> str:
    """The text that :func:`escaped` was given."""
    return cell[1:] if cell.startswith("'") and _CALL.match(cell, 1) else cell
