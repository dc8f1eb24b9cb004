"""The ``skhsi`` command. Needs the ``cli`` extra."""

import os
import shlex
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from skhsi._utils.extras import needing
from skhsi._utils.log import note

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A failure is one line on standard error."""
    try:
        with needing("cli"):
            import click

            for library in ("openpyxl", "pandas", "rasterio", "tqdm"):
                import_module(library)
            from skhsi.cli._commands import skhsi
            from skhsi.cli._options import notes_with_flags, with_flags
    except ImportError as error:
        return _fail(str(error))
    line = shlex.join(["skhsi", *(sys.argv[1:] if arguments is None else arguments)])
    # Turn SIGTERM into an exception, so that partial outputs are removed on the way out.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        with warnings.catch_warnings(), notes_with_flags():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            return skhsi.main(arguments, prog_name="skhsi", standalone_mode=False, obj=line) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "skhsi"
        return _fail(f"{error.format_message()} See '{command} --help'.", 2)
    except click.Abort:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        return _fail("Out of memory.")
    except Exception as error:
        if os.environ.get("SKHSI_TRACEBACK"):
            raise
        if isinstance(error, ValueError | ImportError):
            return _fail(with_flags(str(error)))
        return _fail(f"Unexpected {error!r}. Set SKHSI_TRACEBACK=1 to see where.")
    finally:
        signal.signal(signal.SIGTERM, previous)


def _fail(message: str, status: int = 1) -> int:
    print("Error:", " ".join(message.split()), file=sys.stderr)
    return status
