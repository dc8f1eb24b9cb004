"""How a map's windows are shared out, and how its progress is shown."""

import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from typing import Any

from joblib import effective_n_jobs
from threadpoolctl import threadpool_limits
from tqdm import tqdm


def check_window_size(size: Any) -> None:
    """Refuse what is no side of a window."""
    if not (isinstance(size, Integral) and int(size) >= 1):
        raise ValueError(f"window_size must be a positive integer; got {size!r}.")


def in_order(work: Callable[[Any], Any], jobs: Iterable[Any], workers: int) -> Any:
    """Yield results in order, with few windows in memory. Only this thread touches the files."""
    if workers == 1:
        yield from map(work, jobs)
        return
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Any]] = deque()
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def n_workers(n_jobs: Any) -> int:
    """``n_jobs``, checked, as a count."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")
    return effective_n_jobs(n_jobs or 1)


def progress_bar(n_pixels: int, progress: bool | None) -> tqdm:
    """A bar that counts pixels."""
    # A notebook or a log gets a bar only for a long run, and few updates.
    quiet = progress is None and not sys.stderr.isatty()
    pace = {"delay": 5, "mininterval": 5} if quiet else {}
    return tqdm(total=n_pixels, unit="px", unit_scale=True, disable=progress is False, **pace)
