import multiprocessing
import threading
import time

import pytest

from coterie.blocks.threads import get_thread_count, limit_threads, map_parallel, split_range
from coterie.progress import JobCancelledError, JobMonitor, monitor_job, report_stage


class RecordingMonitor(JobMonitor):
    def __init__(self):
        super().__init__()
        self.stages = []

    def show_stage(self, stage):
        self.stages.append(stage)


@pytest.fixture(autouse=True)
def set_four_threads(monkeypatch):
    monkeypatch.setenv("COTERIE_THREADS", "4")


def test_map_parallel_preserves_order_across_threads():
    def process_item(item):
        time.sleep(0.002 * (item % 3))
        return item, threading.get_ident()

    items, thread_ids = zip(*map_parallel(process_item, range(30)), strict=True)
    assert items == tuple(range(30))
    assert len(set(thread_ids)) > 1


def test_nested_map_parallel_runs_on_calling_thread():
    def collect_nested_thread_ids(_):
        return set(map_parallel(lambda _: threading.get_ident(), range(5)))

    assert all(
        len(thread_ids) == 1 for thread_ids in map_parallel(collect_nested_thread_ids, range(8))
    )


def test_exception_propagates_and_skips_pending_items():
    started_items = []

    def process_item(item):
        started_items.append(item)
        time.sleep(0.002)
        return 1 / (item - 2)

    with pytest.raises(ZeroDivisionError):
        map_parallel(process_item, range(1000))
    assert len(started_items) < 1000


def test_workers_report_to_monitor_of_calling_job():
    barrier = threading.Barrier(4, timeout=20)  # Each of the four threads must take one item.

    def report_item(stage):
        barrier.wait()
        report_stage(stage)

    monitors = {"first": RecordingMonitor(), "second": RecordingMonitor()}
    for stage, monitor in monitors.items():  # The second job reuses the threads of the first.
        with monitor_job(monitor):
            map_parallel(report_item, [stage] * 4)
    assert [monitor.stages for monitor in monitors.values()] == [["first"] * 4, ["second"] * 4]


@pytest.mark.parametrize("thread_count", [1, 4])
def test_cancellation_skips_pending_items_of_that_job_only(thread_count):
    monitor, started_items = JobMonitor(), []

    def cancel_and_record(item):
        monitor.cancel_job()
        started_items.append(item)

    with limit_threads(thread_count), monitor_job(monitor), pytest.raises(JobCancelledError):
        map_parallel(cancel_and_record, range(100))
    assert 1 <= len(started_items) <= thread_count
    assert map_parallel(abs, range(8)) == list(range(8))


@pytest.mark.parametrize(("limit", "expected"), [(None, 4), (2, 2), (-1, 4), (-2, 3), (9, 4)])
def test_thread_limit_follows_joblib_convention(limit, expected):
    with limit_threads(limit):
        assert get_thread_count() == expected
    assert get_thread_count() == 4


def test_omp_num_threads_set_after_import_is_ignored(monkeypatch):
    monkeypatch.delenv("COTERIE_THREADS")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    initial_count = get_thread_count()
    monkeypatch.setenv("OMP_NUM_THREADS", str(initial_count + 1))
    assert get_thread_count() == initial_count


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_creates_new_pool():
    map_parallel(abs, range(8))
    child = multiprocessing.get_context("fork").Process(target=map_parallel, args=(abs, range(8)))
    child.start()
    child.join(20)
    assert child.exitcode == 0


@pytest.mark.parametrize("length", [0, 1, 10, 11, 99])
def test_split_range_covers_each_index_once(length):
    ranges = [range(length)[index_slice] for index_slice in split_range(length, 10)]
    assert [index for indices in ranges for index in indices] == list(range(length))
    assert max(map(len, ranges)) <= 10
