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
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item, Result = TypeVar("Item"), TypeVar("Result")

# Where a second thread starts to pay, by timing on two cores.
_LEAST_SIZE_FOR_BLAS, _LEAST_SIZE_FOR_PIECES, _LEAST_BLOCKS = 1000, 200, 5


class _Calls:
    """The calls in progress. BLAS has one setting for the whole process, so they share it."""

    lock = threading.Lock()
    threads: set[int] = set()  # noqa: RUF012 - the identifiers of the calling threads
    allowed = 1  # The caller's number of BLAS threads, before the first of the calls.
    limiter: Any = None


class _ThisThread(threading.local):
    is_worker = False


_this_thread = _ThisThread()


@cache
def _libraries(kind: str) -> ThreadpoolController:
    """The loaded "blas" or "openmp" libraries. Finding them takes milliseconds."""
    return ThreadpoolController().select(user_api=kind)


@contextmanager
def own_threads() -> Iterator[None]:
    """Run with one BLAS and OpenMP thread, and then restore the caller's settings.

    It also serves as a decorator. Calls may be nested, and may overlap in several threads.
    """
    caller = threading.get_ident()
    if caller in _Calls.threads or _this_thread.is_worker:
        yield
        return
    with _Calls.lock:
        if not _Calls.threads:
            counts = [library["num_threads"] for library in _libraries("blas").info()]
            _Calls.allowed = min(counts, default=1)
            _Calls.limiter = _libraries("blas").limit(limits=1)
        _Calls.threads.add(caller)
    try:
        with _libraries("openmp").limit(limits=1):  # This setting is each thread's own.
            yield
    finally:
        with _Calls.lock:
            _Calls.threads.remove(caller)
            if not _Calls.threads:
                _Calls.limiter.restore_original_limits()


def _spare_threads() -> int:
    """How many threads this one may use. Callers that run several at once get one each."""
    return _Calls.allowed if _Calls.threads == {threading.get_ident()} else 1


def blas_threads(size: int) -> AbstractContextManager:
    """The caller's BLAS threads, for work on matrices of this many rows if that is large."""
    if size < _LEAST_SIZE_FOR_BLAS or _spare_threads() == 1:
        return nullcontext()
    return _libraries("blas").limit(limits=_spare_threads())


def side_by_side(work: Callable[[Item], Result], pieces: Iterable[Item], size: int) -> list[Result]:
    """``work`` for each piece, in threads if the pieces' matrices have a large ``size``."""
    pieces = list(pieces)
    n_threads = min(_spare_threads(), len(pieces))
    if size < _LEAST_SIZE_FOR_PIECES or n_threads < 2:
        return [work(piece) for piece in pieces]
    return _in_threads(work, pieces, n_threads)


def for_blocks(work: Callable[[slice], Result], blocks: Iterable[slice]) -> list[Result]:
    """``work`` for each block of rows, in threads if there are many.

    The first block runs alone, so that whatever a model prepares on first use is made once.
    """
    first, *others = blocks
    n_threads = min(_spare_threads(), len(others))
    if len(others) < _LEAST_BLOCKS or n_threads < 2:
        return [work(rows) for rows in (first, *others)]
    return [work(first), *_in_threads(work, others, n_threads)]


def _in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    context = copy_context()  # NumPy keeps its handling of floating-point errors there.
    with (
        _libraries("blas").limit(limits=1),
        ThreadPoolExecutor(n_threads, initializer=_become_worker) as pool,
    ):
        return list(pool.map(lambda item: context.copy().run(work, item), items))


def _become_worker() -> None:
    _this_thread.is_worker = True
    _libraries("openmp").limit(limits=1)
