"""Runs chunk-sized tasks on our own threads, with BLAS held to one thread meanwhile."""

import contextvars
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any
lazy from concurrent.futures import Future, ThreadPoolExecutor

lazy from threadpoolctl import ThreadpoolController

_MOST_THREADS = 8
_WORTH_THREADS = 2000
_TINY_CELLS = 4000
_inside_task = contextvars.ContextVar("inside_task", default=False)


@cache
def thread_count() -> int:
    return min(os.process_cpu_count() or 1, _MOST_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="linkwise")


@cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """BLAS's thread count belongs to the process, so the last holder out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Any = None

    def after_fork(self) -> None:
        # The child has none of the parent's threads, so none of them will release anything.
        if self.holders:
            self.limiter.restore_original_limits()
        self.lock, self.holders = threading.Lock(), 0
        _pool.cache_clear()


_hold = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.after_fork)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    with _hold.lock:
        if not _hold.holders:
            _hold.limiter = _controller().limit(limits=1)
        _hold.holders += 1
    try:
        yield
    finally:
        with _hold.lock:
            _hold.holders -= 1
            if not _hold.holders:
                _hold.limiter.restore_original_limits()


def blas_for(width: int, rows: float = math.inf) -> AbstractContextManager[None]:
    """For work on matrices of this size. BLAS's threads spin as they wait, which starves ours and crawls on a busy
    machine, so only a very wide matrix gets them. A tiny one never starts them.
    """
    return single_threaded_blas() if width < _WORTH_THREADS and rows * width > _TINY_CELLS else nullcontext()


def parallel_map[Item, Result](task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results in order. Only a few tasks are ahead at a time, which bounds memory and lets Ctrl-C through."""
    if (isinstance(items, list) and len(items) < 2) or thread_count() == 1 or _inside_task.get():
        return map(task, items)
    return _threaded(task, items)


def _threaded[Item, Result](task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    def run(item: Item) -> Result:
        _inside_task.set(True)
        return task(item)

    ahead: deque[Future[Result]] = deque()
    with single_threaded_blas():
        try:
            for item in items:
                # The copied context carries NumPy's error state to the thread.
                ahead.append(_pool().submit(contextvars.copy_context().run, run, item))
                if len(ahead) > 2 * thread_count():
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                future.cancel()
