"""Progress bars for long work: on a terminal and in a notebook, and nowhere else."""

import contextvars
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress

_PATIENCE_SECONDS = 1.0
_showing = contextvars.ContextVar("showing", default=False)


def track[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """The items, with a bar once they have taken a second. Only the outermost loop shows one."""
    if total < 2 or _showing.get() or not _is_watched():
        return iter(items)
    return _tracked(items, description, total)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _tracked[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    started, bar = time.monotonic(), None
    _showing.set(True)
    try:
        for done, item in enumerate(items, 1):
            yield item
            if bar is None and time.monotonic() - started > _PATIENCE_SECONDS:
                bar = _start(description, total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)
    finally:
        _showing.set(False)
        if bar is not None:
            bar.stop()


def _start(description: str, total: int) -> Any:
    bar = Progress(console=Console(stderr=True), transient=True)
    bar.add_task(description, total=total)
    bar.start()
    return bar
