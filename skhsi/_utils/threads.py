"""How many threads a computation gets.

NumPy and SciPy each bring a pool of BLAS threads, which wait for work by spinning. On small
matrices, or beside another process, the two pools cost far more than they save. So a public method
of an estimator runs with one BLAS thread, and the number that the caller allows is spent on large
work only: on independent pieces side by side, or on factorising one large matrix.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Where a second thread starts to pay, by timing on two cores.
_LEAST_SIZE_FOR_BLAS, _LEAST_SIZE_FOR_PIECES, _LEAST_BLOCKS = 1000, 200, 5


class _ThisThread(threading.local):
    #: The threads that the present call may use, or 0 outside of a call.
    allowed = 0


_this_thread, _changing_limits = _ThisThread(), threading.Lock()


@cache
def _libraries() -> ThreadpoolController:
    """The loaded BLAS and OpenMP libraries. Finding them takes milliseconds."""
    return ThreadpoolController()


@contextmanager
def own_threads() -> Iterator[None]:
    """Run with one BLAS and OpenMP thread, and then restore the caller's settings.

    It also serves as a decorator. Calls may be nested, and may overlap in several threads.
    """
    if _this_thread.allowed:
        yield
        return
    # A limit may hold for the whole process. A call that finds it at one leaves it alone, or it
    # could restore that one after another thread's call has ended.
    with _changing_limits:
        threaded = [own for own in _libraries().info() if (own["num_threads"] or 1) > 1]
        paths = [own["filepath"] for own in threaded]
        limiter = _libraries().select(filepath=paths).limit(limits=1)
    counts = [own["num_threads"] for own in threaded if own["user_api"] == "blas"]
    _this_thread.allowed = max(counts, default=1)
    try:
        with limiter:
            yield
    finally:
        _this_thread.allowed = 0


def blas_threads(size: int) -> AbstractContextManager:
    """The caller's BLAS threads, for work on matrices of this many rows if that is large."""
    if size < _LEAST_SIZE_FOR_BLAS or _this_thread.allowed < 2:
        return nullcontext()
    return _libraries().select(user_api="blas").limit(limits=_this_thread.allowed)


def side_by_side(work: Callable[[Item], Result], pieces: Iterable[Item], size: int) -> list[Result]:
    """``work`` for each piece, in threads if the pieces' matrices have a large ``size``."""
    pieces = list(pieces)
    n_threads = min(_this_thread.allowed, len(pieces))
    if size < _LEAST_SIZE_FOR_PIECES or n_threads < 2:
        return [work(piece) for piece in pieces]
    return _in_threads(work, pieces, n_threads)


def for_blocks(work: Callable[[slice], Result], blocks: Iterable[slice]) -> list[Result]:
    """``work`` for each block of rows, in threads if there are many.

    The first block runs alone, so that whatever a model prepares on first use is made once.
    """
    first, *others = blocks
    n_threads = min(_this_thread.allowed, len(others))
    if len(others) < _LEAST_BLOCKS or n_threads < 2:
        return [work(rows) for rows in (first, *others)]
    return [work(first), *_in_threads(work, others, n_threads)]


def _in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    context = copy_context()  # NumPy keeps its handling of floating-point errors there.

    def alone(item: Item) -> Result:
        with own_threads():
            _this_thread.allowed = 1
            return context.copy().run(work, item)

    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(alone, items))
