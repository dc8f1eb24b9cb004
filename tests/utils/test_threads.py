import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

from skhsi import LpMKLClassifier, MultitaskGPRegressor
from skhsi._utils.threads import blas_threads, for_blocks, own_threads, side_by_side
from skhsi.kernels import Linear


def numpy_and_scipy_threads():
    own = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in own if "scs" not in pool["filepath"]}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        if numpy_and_scipy_threads() != {2}:
            pytest.skip("This BLAS has no threads to set.")
        yield
        assert numpy_and_scipy_threads() == {2}


def table(n):
    X = np.random.default_rng(0).normal(size=(n, 6))
    return X, np.column_stack([np.sin(X[:, 0]) + 0.1 * X[:, 5], X[:, 1] + X[:, 0] ** 2])


@pytest.mark.parametrize("kind", [MultitaskGPRegressor, LpMKLClassifier])
def test_a_small_fit_and_its_predictions_have_one_blas_thread(kind):
    seen = set()

    def view(X):
        seen.update(numpy_and_scipy_threads())
        return X

    X, Y = table(20)
    model = kind([("view", FunctionTransformer(view), Linear())]).fit(X, (Y[:, 0] > 0) * 1)
    model.predict(X)
    assert seen == {1}


def test_an_error_restores_the_settings():
    with pytest.raises(ValueError, match="inconsistent"):
        MultitaskGPRegressor().fit(np.eye(5), np.ones(4))


def test_calls_that_overlap_in_two_threads_restore_the_settings():
    second_has_begun, first_has_ended = threading.Event(), threading.Event()

    def second():
        with own_threads():
            second_has_begun.set()
            first_has_ended.wait(10)

    with ThreadPoolExecutor(1) as pool:
        with own_threads():
            future = pool.submit(second)
            second_has_begun.wait(10)
        first_has_ended.set()
        future.result()
    assert numpy_and_scipy_threads() == {2}


@pytest.mark.parametrize(("allowed", "size", "expected"), [(2, 5000, 2), (2, 50, 1), (1, 5000, 1)])
def test_large_work_gets_the_threads_that_the_caller_allows(allowed, size, expected):
    both_run = threading.Barrier(expected, timeout=10)

    def piece(_):
        both_run.wait()
        return threading.get_ident()

    with threadpool_limits(allowed), own_threads():
        assert len(set(side_by_side(piece, range(2), size))) == expected
        with blas_threads(size):
            assert numpy_and_scipy_threads() == {expected}


def test_blocks_keep_their_order_and_the_callers_handling_of_overflow():
    def block(rows):
        return rows.start, np.geterr()["over"]

    with own_threads(), np.errstate(over="raise"):
        results = for_blocks(block, (slice(start, start + 1) for start in range(20)))
    assert results == [(start, "raise") for start in range(20)]


def test_threads_change_no_answer():
    X, Y = table(20_000)
    model = MultitaskGPRegressor(rank=1).fit(X[:210], Y[:210])
    with_two = model.predict(X), *model.predict(X, return_std=True)
    with threadpool_limits(1):
        with_one = model.predict(X), *model.predict(X, return_std=True)
    np.testing.assert_array_equal(with_two, with_one)
