"""How large a table may be."""

from pathlib import Path

#: The most that a table may hold, once unpacked.
MAX_TABLE_BYTES = 256 * 2**20


def check_table_size(path: Path, size: int) -> None:
    """Refuse a file past the limit before it is read."""
    if size > MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} is too large: the limit for a table is {MAX_TABLE_BYTES / 2**20:,.0f} MB, "
            "once unpacked. Split it."
        )
