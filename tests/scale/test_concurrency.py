"""Threads, forks, interrupts and pickles. What needs a process of its own runs as a script."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scale.agreement import assert_same_fit
from threadpoolctl import threadpool_info, threadpool_limits

import linkwise as lw

needs_posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")


def many_rows(seed):
    """Enough for several chunks, so that the fit uses its threads."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=20_000)
    return {"y": rng.poisson(np.exp(0.3 * x)), "x": x, "g": rng.integers(0, 20, len(x))}


def coefficients(seed):
    return lw.glm("y ~ x + factor(g)", many_rows(seed), "poisson").coef


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def run_script(body):
    head = f"import runpy\nglobals().update(runpy.run_path({__file__!r}, run_name='__main__'))\n"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", head + body], capture_output=True, text=True, timeout=120, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_fits_from_several_threads_are_right_and_leave_blas_alone():
    expected = [coefficients(seed) for seed in range(8)]
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_allclose(list(pool.map(coefficients, range(8))), expected, rtol=1e-12)
        assert blas_threads() == before


def test_a_fit_that_fails_leaves_blas_alone():
    data = many_rows(0)
    data["y"][-1] = -1
    coefficients(0)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(lw.DataError):
            lw.glm("y ~ x", data, "poisson")
        assert blas_threads() == before


def test_a_script_needs_no_main_guard(tmp_path):
    # Under forkserver, a library that started processes would run such a script again in each, without end.
    (script := tmp_path / "analysis.py").write_text(
        "import multiprocessing, linkwise as lw\n"
        "fit = lw.glm('cbind(damage, 6 - damage) ~ temp', lw.datasets.challenger(), 'binomial')\n"
        "fit.confint(method='bootstrap', replicates=200)\n"
        "fit.check()\n"
        "print('done', len(multiprocessing.active_children()))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["done", "0"]


@needs_posix
def test_processes_forked_while_another_thread_is_fitting():
    script = """
import multiprocessing, threading
def in_child(seed):
    table = lw.glm("y ~ x + factor(g)", many_rows(seed), "poisson").coefficients()
    return np.asarray(table["estimate"]), blas_threads()
expected = [in_child(seed)[0] for seed in range(4)]
threadpool_limits(2, "blas")
before, finished = blas_threads(), threading.Event()
def keep_fitting():
    while not finished.is_set():
        coefficients(0)
threading.Thread(target=keep_fitting, daemon=True).start()
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    found, threads = zip(*pool.map_async(in_child, range(4), 1).get(60))
    finished.set()
print(np.allclose(found, expected, rtol=1e-12), all(count == before for count in threads))
"""
    assert run_script(script) == ["True", "True"]


@needs_posix
def test_a_forked_process_that_cannot_read_a_file_says_so(tmp_path):
    pl.DataFrame(many_rows(0)).write_csv(path := tmp_path / "rows.csv")
    script = f"""
import multiprocessing
lw.glm("y ~ x", {str(path)!r})
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.apply_async(lw.glm, ("y ~ x", {str(path)!r})).get(60)
    except lw.DataError as error:
        print(error)
"""
    assert "forked" in run_script(script)


@needs_posix
def test_an_interrupt_stops_a_fit_within_a_few_chunks():
    script = """
import signal, time
from linkwise.data import streams
from linkwise.linalg.threads import thread_count
streams.SMALL_CELLS, streams.PARTITION_ROWS = 0, 50
calls = []
class Interrupted(lw.families.Poisson):
    def terms(self, *arguments):
        calls.append(1)
        if len(calls) == 10:
            os.kill(os.getpid(), signal.SIGINT)
        return super().terms(*arguments)
signal.signal(signal.SIGINT, signal.default_int_handler)
expected = coefficients(0)
threadpool_limits(2, "blas")
before = blas_threads()
try:
    lw.glm("y ~ x", pl.LazyFrame(many_rows(0)), Interrupted())
except KeyboardInterrupt:
    time.sleep(0.2)
    print(len(calls) <= 12 + 2 * thread_count(), blas_threads() == before)
print(np.allclose(coefficients(0), expected, rtol=1e-12))
"""
    assert run_script(script) == ["True", "True", "True"]


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow", "dict", "csv"])
def test_a_fit_pickles(kind, table, tmp_path):
    table.to_csv(tmp_path / "rows.csv", index=False)
    sources = {
        "pandas": table,
        "polars": pl.from_pandas(table),
        "pyarrow": pa.table(table),
        "dict": pl.from_pandas(table).to_dict(as_series=False),
        "csv": tmp_path / "rows.csv",
    }
    fit = lw.glm("count ~ ns(x, 3) + interaction(site, batch) + factor(times)", sources[kind], "poisson")
    copy = pickle.loads(pickle.dumps(fit))
    assert_same_fit(copy, fit, 1e-14)
    np.testing.assert_array_equal(copy.model_matrix(table[:3]), fit.model_matrix(table[:3]))


def crossed_coefficients(seed):
    rng = np.random.default_rng(seed)
    a, b, x = rng.integers(0, 1200, 24_000), rng.integers(0, 130, 24_000), rng.normal(size=24_000)
    y = rng.poisson(np.exp(0.3 * x + rng.normal(0, 0.4, 1200)[a] + rng.normal(0, 0.4, 130)[b]))
    return lw.glmm("y ~ x + (1 | a) + (1 | b)", {"y": y, "x": x, "a": a, "b": b}, "poisson").coef


def test_mixed_models_from_several_threads_share_the_pool():
    body = """
with ThreadPoolExecutor(3) as pool:
    together = list(pool.map(crossed_coefficients, range(6)))
print(np.allclose(together, [crossed_coefficients(seed) for seed in range(6)], rtol=1e-10, atol=0))
"""
    assert run_script(body) == ["True"]
