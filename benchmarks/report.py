"""Markdown for the results."""

import os
import platform
from collections.abc import Iterable

import numpy as np

from benchmarks.jobs import Job
from benchmarks.measure import Result
from linkwise.linalg.threads import thread_count

JOB_HEADINGS = ("job", "linkwise", "fastest peer", "ratio", "target", "met", "extra memory", "others", "largest gap")


def machine() -> str:
    held = [f", {name}={value}" for name, value in os.environ.items() if name.endswith("_NUM_THREADS")]
    system = f"{platform.system()} {platform.machine()}, {thread_count()} cores"
    return f"{system}, Python {platform.python_version()}{''.join(held)}"


def row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def heading(cells: Iterable[str]) -> str:
    cells = list(cells)
    return f"\n{row(cells)}\n{row(['---'] * len(cells))}"


def duration(result: Result) -> str:
    if "note" in result:
        return result["note"]
    seconds = result["seconds"]
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def megabytes(result: Result) -> str:
    return "" if result.get("memory") is None else f"{result['memory'] / 1e6:,.0f} MB"


def gap(ours: Result, theirs: Result) -> float:
    """The largest difference of estimates or of standard errors, in our standard errors.

    A peer may give only the first few values, and nan for one that it does not estimate.
    """
    errors, gaps = np.array(ours["errors"]), []
    for part in ("values", "errors"):
        other = np.array(theirs[part])
        given = np.flatnonzero(~np.isnan(other))
        gaps.append(np.abs(np.array(ours[part])[given] - other[given]) / errors[given])
    return float(np.concatenate(gaps).max()) if gaps[0].size else np.nan


def job_row(job: Job, ours: Result, peers: dict[str, Result]) -> tuple[str, bool]:
    """The row, and whether linkwise ran and every peer that ran agrees with it."""
    timed = sorted((name for name in peers if "seconds" in peers[name]), key=lambda name: peers[name]["seconds"])
    shown = [f"{name} {duration(peers[name])}" for name in dict.fromkeys([*timed, *peers])]
    memory = megabytes(ours)
    if memory and ours["data"] > 1e7:
        memory += f" ({ours['memory'] / ours['data']:.2f}x the data)"
    if not timed or "note" in ours:
        cells = [job.title, duration(ours), "", "", f"{job.target:g}x", "", memory, ", ".join(shown), ""]
        return row(cells), "note" not in ours
    ratio = peers[timed[0]]["seconds"] / ours["seconds"]
    gaps = {name: gap(ours, peers[name]) for name in timed}
    unlike = "".join(f"; {name}, on other knots, {gaps.pop(name):.1g} SE" for name in job.unlike if name in gaps)
    apart = [f"{name} DISAGREES by {size:.2g} SE" for name, size in gaps.items() if not size <= job.tolerance]
    cells = [
        job.title,
        duration(ours),
        shown[0],
        f"{ratio:.1f}x",
        f"{job.target:g}x",
        "yes" if ratio >= job.target else "no",
    ]
    cells += [memory and f"{memory}; peer {megabytes(peers[timed[0]])}", ", ".join(shown[1:])]
    largest = ", ".join(apart) or (f"{max(gaps.values()):.1g} SE" if gaps else "")
    return row([*cells, (largest + unlike).removeprefix("; ")]), not apart
