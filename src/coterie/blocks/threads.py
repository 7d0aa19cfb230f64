"""The thread pool on which all kernels run, and the limit on its thread count."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from coterie.progress import check_cancellation, get_job_monitor, monitor_job

T = TypeVar("T")
R = TypeVar("R")

_thread_state = threading.local()
# Read once, as OpenMP does: starting a local Dask cluster also sets it to 1 in the parent process.
_OMP_NUM_THREADS = os.environ.get("OMP_NUM_THREADS", "")


def get_thread_count() -> int:
    """Return the number of threads that a call from the current thread may use."""
    return getattr(_thread_state, "limit", None) or _get_default_thread_count()


@contextmanager
def limit_threads(max_threads: int | None) -> Iterator[None]:
    """Limit the current thread's calls to `max_threads` threads. An outer limit still applies.

    As in joblib, -1 means all cores and -2 all but one. None and 0 set no limit.
    """
    previous_limit = getattr(_thread_state, "limit", None)
    if max_threads:
        if max_threads < 0:
            max_threads = max(1, _get_default_thread_count() + 1 + max_threads)
        _thread_state.limit = min(max_threads, get_thread_count())
    try:
        yield
    finally:
        _thread_state.limit = previous_limit


def _get_default_thread_count() -> int:
    """Return `COTERIE_THREADS`, else `OMP_NUM_THREADS` (set by joblib and Dask), else all cores."""
    for setting in (os.environ.get("COTERIE_THREADS", ""), _OMP_NUM_THREADS):
        if setting.isdecimal():
            return max(1, int(setting))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _get_pool(_process_id: int, worker_count: int) -> ThreadPoolExecutor:
    """Return a shared pool. It is cached per process, because a fork does not copy threads."""
    return ThreadPoolExecutor(worker_count, "coterie")


def map_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `[function(item) for item in items]`, computed on `get_thread_count()` threads.

    The calling thread is one of them. All report to its job monitor. If that job is canceled,
    `JobCancelledError` is raised before the next item. Nested calls run serially.
    """

    def process_item(item: T) -> R:
        check_cancellation()
        return function(item)

    if len(items) < 2 or (thread_count := get_thread_count()) == 1:
        return [process_item(item) for item in items]
    results: dict[int, R] = {}
    pending_indices, monitor = iter(range(len(items))), get_job_monitor()

    def process_pending_items() -> None:
        try:
            with limit_threads(1), monitor_job(monitor):
                for index in pending_indices:
                    results[index] = process_item(items[index])
        finally:
            for _ in pending_indices:  # After an exception or Ctrl-C, no thread starts a new item.
                pass

    pool = _get_pool(os.getpid(), thread_count - 1)
    worker_count = min(thread_count, len(items)) - 1
    futures = [pool.submit(process_pending_items) for _ in range(worker_count)]
    try:
        process_pending_items()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    return [results[index] for index in range(len(items))]


def split_range(length: int, max_size: int) -> list[slice]:
    """Split `range(length)` evenly into slices of at most `max_size`.

    The slices do not depend on the thread count, so results do not either.
    """
    count = max(1, -(-length // max_size))
    if 1 < count < length:
        count += count % 2  # With an odd count, the last slice would run alone.
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]
