"""Times one contender in a process of its own. Run as a module, this is that process."""

import ctypes
import gc
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders import SETUPS, Answer
from benchmarks.jobs import JOBS

Result = dict[str, Any]
"""The seconds, memory, values, errors and version of one contender, or else a note that says why there are none."""

_HERE = Path(__file__).absolute().parent
_OLDER_PEERS = ("glum", "mgcv-rust", "rustystats")
"""These have no build for Python 3.15. This module must stay readable by 3.14, which runs them."""


def measure(name: str, contender: str, scale: float, timeout: float) -> Result:
    job = JOBS[name]
    if (contender, job.task) in SETUPS:
        python = os.environ.get("PEER_PYTHON", sys.executable) if contender in _OLDER_PEERS else sys.executable
        return in_process([python, "-m", "benchmarks.measure", name, contender, str(scale)], timeout)
    if (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))) is None:
        return {"note": "not installed"}

    def write_columns(folder: Path) -> None:
        for label, column in job.table(scale).items():
            np.asarray(column.cat.codes if label[0] == "g" else column, dtype=float).tofile(folder / f"{label}.f8")

    line = [rscript, str(_HERE / "contenders.R"), contender, job.task, job.formula, job.family]
    return in_process(line, timeout, write_columns)


def in_process(line: list[str], timeout: float, prepare: Callable[[Path], None] | None = None) -> Result:
    """Runs a command in an empty folder, where it must leave result.json."""
    path = os.pathsep.join(filter(None, [str(_HERE.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "BENCHMARK_CORES": str(os.process_cpu_count())}
    with tempfile.TemporaryDirectory() as folder:
        if prepare is not None:
            prepare(Path(folder))
        try:
            done = subprocess.run(line, cwd=folder, env=environment, timeout=timeout, capture_output=True, text=True)
        except subprocess.TimeoutExpired:
            return {"note": f"over {timeout:g} s"}
        if done.returncode:
            print(done.stderr[-2000:], file=sys.stderr)
            return {"note": "FAILED"}
        return json.loads((Path(folder) / "result.json").read_text())


def first_run(run: Callable[[], Any]) -> tuple[Any, float, int | None]:
    """The result, the seconds, and on Linux the most memory in use beyond what was at the start."""
    gc.collect()
    if is_linux := sys.platform == "linux":
        # Freed memory that the process still holds would hide what the run takes.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _status_bytes("VmRSS")
    started = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - started
    return result, seconds, _status_bytes("VmHWM") - before if is_linux else None


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _work(name: str, contender: str, scale: float) -> Result:
    """The median of at least three runs and one second, or of as many as start within ten seconds."""
    job = JOBS[name]
    try:
        version = metadata.version(contender)
    except metadata.PackageNotFoundError:
        return {"note": "not installed"}
    table, setup = job.table(scale), SETUPS[contender, job.task]
    # The warm-up loads the modules, so that they count toward neither time nor memory.
    setup(job, job.table(min(scale, 0.02)))()
    run = setup(job, table)
    answer, seconds, memory = first_run(run)
    answer, times = answer if isinstance(answer, Answer) else answer(), [seconds]
    while sum(times) < 10 and (len(times) < 3 or sum(times) < 1):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return {
        "seconds": statistics.median(times),
        "memory": None if job.task in ("command", "uncompiled") else memory,
        "data": int(table.memory_usage(index=False).sum()),
        "values": np.asarray(answer.values, dtype=float).tolist(),
        "errors": np.asarray(answer.errors, dtype=float).tolist(),
        "version": version,
    }


if __name__ == "__main__":
    Path("result.json").write_text(json.dumps(_work(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
