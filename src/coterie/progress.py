"""Progress reports and cancellation, for the job that runs in the current context."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

COMPILATION_MESSAGE = "Compiling for this machine. Later runs start at once."

logger = logging.getLogger("coterie")


class JobCancelledError(Exception):
    """The job's monitor was canceled."""


class JobMonitor:
    """Receives one job's progress, and can cancel it. This base class logs to `logger`."""

    def __init__(self) -> None:
        self.cancellation = threading.Event()
        self.has_shown_compilation = False

    def cancel_job(self) -> None:
        """Make the job raise `JobCancelledError` at its next check. Any thread may call this."""
        self.cancellation.set()

    def show_stage(self, stage: str) -> None:
        """Handle the start of a stage."""
        logger.info("%s", stage)

    def show_progress(self, done_count: int, partition_count: int) -> None:
        """Handle progress within a pass over the partitions of a streamed table."""
        logger.debug("part %d of %d", done_count, partition_count)

    def show_compilation(self) -> None:
        """Handle the first kernel that has to be compiled."""
        logger.info(COMPILATION_MESSAGE)


_DEFAULT_MONITOR = JobMonitor()
_current_monitor = ContextVar("coterie_job_monitor", default=_DEFAULT_MONITOR)


@contextmanager
def monitor_job(monitor: JobMonitor) -> Iterator[None]:
    """Send the progress of the enclosed calls to `monitor`. Other threads' jobs are unaffected."""
    token = _current_monitor.set(monitor)
    try:
        yield
    finally:
        _current_monitor.reset(token)


def get_job_monitor() -> JobMonitor:
    """Return the monitor of the current job."""
    return _current_monitor.get()


def check_cancellation() -> None:
    """Raise `JobCancelledError` if the current job was canceled."""
    if get_job_monitor().cancellation.is_set():
        raise JobCancelledError


def report_stage(stage: str) -> None:
    """Report that `stage` starts."""
    check_cancellation()
    get_job_monitor().show_stage(stage)


def report_progress(done_count: int, partition_count: int) -> None:
    """Report that a pass has processed `done_count` of `partition_count` partitions."""
    check_cancellation()
    get_job_monitor().show_progress(done_count, partition_count)


def report_compilation() -> None:
    """Report, once for each monitor, that a kernel is being compiled."""
    monitor = get_job_monitor()
    if not monitor.has_shown_compilation:
        monitor.has_shown_compilation = True
        monitor.show_compilation()
