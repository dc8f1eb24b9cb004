"""Say how to install an extra when one of its libraries is missing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing library's error says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "skhsi").startswith("skhsi"):
            raise
        # skhsi is not on PyPI, so the command must name the place that it was installed from.
        origin = json.loads(distribution("skhsi").read_text("direct_url.json") or "{}")
        address = origin.get("url", "file:///path/to/skhsi")
        # Older versions of pip refuse a git address without a host.
        with_host = address.replace("file:///", "file://localhost/")
        source = f"git+{with_host}" if "vcs_info" in origin else address
        editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
        target = f"{source}[{extra}]" if editable else f"skhsi[{extra}] @ {source}"
        raise ImportError(
            f'This needs {error.name}. Install it with: pip install {editable}"{target}"'
        ) from None
