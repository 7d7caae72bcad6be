"""The share of an ordinary fit's processor time that goes to the checks for hard data."""

import json
import pkgutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import linkwise as lw
from benchmarks.jobs import JOBS
from linkwise.linalg.threads import single_threaded_blas

GUARDED_JOBS = ("logistic-small", "logistic-large", "poisson-factors")
TARGET = 0.1

# Each is named where it is called, and none calls another.
_GUARDS = {
    "missing and infinite values": ["design.sample:incomplete_rows"],
    "labels": ["design.sample:check_text_levels", "design.sample:refuse_identifiers"],
    "units and origins": ["design.layout:_standardisation"],
    "rank": ["design.design:gram_matrix", "design.design:is_sound", "design.design:reduction_of"],
    "separation": ["fitting.glm:_may_recede", "fitting.glm:find_recession"],
}


def shares(name: str, scale: float) -> dict[str, float]:
    job, spent = JOBS[name], {guard: [] for guard in _GUARDS}
    table = job.table(scale)
    lw.glm(job.formula, table, job.family)
    with ExitStack() as stack:
        # Idle BLAS threads spin, which would count as processor time.
        stack.enter_context(single_threaded_blas())
        for guard, places in _GUARDS.items():
            for place in places:
                timed = _timed(pkgutil.resolve_name(f"linkwise.{place}"), spent[guard])
                stack.enter_context(mock.patch(f"linkwise.{place.replace(':', '.')}", timed))
        started = time.process_time()
        while (total := time.process_time() - started) < 2 * min(scale, 1) or not spent["rank"]:
            _ = lw.glm(job.formula, table, job.family).se
    return {guard: sum(times) / total for guard, times in spent.items()}


def _timed(function: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
    def timed(*arguments: Any, **options: Any) -> Any:
        started = time.process_time()
        result = function(*arguments, **options)
        times.append(time.process_time() - started)
        return result

    return timed


if __name__ == "__main__":
    Path("result.json").write_text(json.dumps(shares(sys.argv[1], float(sys.argv[2]))))
