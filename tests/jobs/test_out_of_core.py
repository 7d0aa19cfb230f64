"""The same jobs, on rows in memory, on disk and on Dask."""

import gc
import os
import resource
import signal
import socket
import subprocess
import sys
from functools import partial

import fastexcel
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.generated_orders import make_order_log

import coterie
from coterie.blocks.disk import DiskBlocks
from coterie.datasets import make_customers
from coterie.preprocessing import sampling
from coterie.tables import limits

pytestmark = pytest.mark.filterwarnings("ignore:channel.*the model has not seen")

TABLE = make_customers(3000)
TABLE[2999, "channel"] = "Only here"


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 800)


@pytest.fixture
def force_partitioning(monkeypatch):
    """A function that lowers the size limits, so that every later file is read in partitions."""

    def lower_limits():
        sizes = {
            "MAX_UNPARTITIONED_BYTES": 1,
            "MAX_UNPARTITIONED_CELLS": 1,
            "PARTITION_BYTES": 30_000,
            "PARTITION_ROWS": 700,
        }
        for name, size in sizes.items():
            monkeypatch.setattr(limits, name, size)

    return lower_limits


def assert_segments_close(actual, expected):
    assert_frame_equal(actual, expected, abs_tol=2e-4)


@pytest.mark.parametrize("method", ["auto", "kprototypes", "mixture", "hierarchical"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_partitioned_file_matches_the_in_memory_result(
    tmp_path, force_partitioning, suffix, method
):
    file = tmp_path / f"table.{suffix}"
    getattr(TABLE, f"write_{suffix}")(file)
    in_memory = coterie.segment(file, k=4, method=method)
    force_partitioning()
    on_disk = coterie.segment(file, k=4, method=method)
    assert isinstance(on_disk._assignment.predictions, DiskBlocks)
    assert_segments_close(on_disk.segments, in_memory.segments)
    assert_segments_close(in_memory.model.assign(file), in_memory.segments)
    assert on_disk.model.names == in_memory.model.names


def test_no_partition_is_in_a_reference_cycle(tmp_path, force_partitioning):
    TABLE.write_csv(tmp_path / "table.csv")
    force_partitioning()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        coterie.profile(tmp_path / "table.csv", by="channel")
        gc.collect()
        assert not [item for item in gc.garbage if isinstance(item, pl.Series | pl.DataFrame)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_row_numbers_are_consecutive_across_partitions(tmp_path, force_partitioning):
    TABLE.drop("customer_id").write_csv(tmp_path / "table.csv")
    force_partitioning()
    coterie.profile(tmp_path / "table.csv", by="channel").save(tmp_path / "out")
    written = pl.read_csv(tmp_path / "out/segments.csv")
    assert written["row"].to_list() == list(range(1, 3001))
    assert written["name"].equals(TABLE["channel"].replace("Only here", "Segment 5"))


def test_dask_workers_read_and_write_the_files(tmp_path, force_partitioning, client, monkeypatch):
    for index, rows in enumerate((TABLE[:1000], TABLE[:0], TABLE[1000:1003], TABLE[1003:])):
        rows.write_parquet(tmp_path / f"part-{index}.parquet")
    pattern = str(tmp_path / "part-*.parquet")
    expected = coterie.segment(pattern, k=4).segments
    force_partitioning()
    result = coterie.segment(pattern, k=4, scheduler=client.scheduler.address)
    with monkeypatch.context() as patch:
        patch.setattr(pl.DataFrame, "write_parquet", None)  # In this process only.
        result.save(tmp_path / "out", format="parquet")
    assert_segments_close(pl.read_parquet(tmp_path / "out/segments.parquet"), expected)
    assert_segments_close(result.model.assign(pattern, scheduler=client), expected)


def test_dask_input_returns_a_dask_frame_with_the_same_index(client):
    import dask.dataframe as dd

    frame = TABLE.to_pandas().set_axis(range(5000, 8000))
    dask_frame = dd.from_pandas(frame, npartitions=5)
    dask_frame = dask_frame.loc[
        lambda rows: (rows["customer_id"] <= "0000600") | (rows.index >= 6200)
    ]
    expected, result = (coterie.segment(table, k=4) for table in (dask_frame.compute(), dask_frame))
    assert coterie.read(dask_frame).equals(coterie.read(dask_frame.compute()))
    assert isinstance(result.labels, dd.Series)
    assert result.labels.compute().equals(expected.labels)
    assert result.model.assign(dask_frame)["segment"].compute().equals(expected.labels)


def test_rfm_agrees_in_memory_on_disk_and_on_dask(tmp_path, force_partitioning, client):
    import dask.dataframe as dd

    file = tmp_path / "orders.parquet"
    make_order_log().write_parquet(file)
    expected = coterie.rfm(file, k=4).segments.sort("customer_id")
    force_partitioning()
    for result in (coterie.rfm(file, k=4), coterie.rfm(file, k=4, scheduler=client)):
        assert_segments_close(result.segments.sort("customer_id"), expected)
    dask_result = coterie.rfm(dd.from_pandas(make_order_log().to_pandas(), npartitions=3), k=4)
    assert dask_result.segments.compute().sort_values("customer_id")["segment"].tolist() == (
        expected["segment"].to_list()
    )


def test_unreachable_scheduler_raises_input_error(client, monkeypatch, unused_port):
    monkeypatch.setattr("coterie.blocks.dask.CONNECT_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(coterie.InputError, match="No Dask scheduler"):
        coterie.segment(TABLE, scheduler=f"tcp://127.0.0.1:{unused_port}")


@pytest.fixture
def unused_port():
    """A loopback port that this test has bound, and on which nothing listens."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


# Runs the command. The last argument is a mode: "in_memory"; "on_disk", which spills partitions;
# or "stalled", which also sleeps after writing the first partition of the segments.
COMMAND_SCRIPT = """
import sys, time
from coterie.cli.app import main
from coterie.tables import limits
from coterie.tables.sinks import files

def stall_after_first(frames):
    yield next(frames)
    print("writing", flush=True)
    time.sleep(60)

mode = sys.argv.pop()
if mode != "in_memory":
    limits.MAX_UNPARTITIONED_CELLS, limits.PARTITION_ROWS = 1, 700
if mode == "stalled":
    write_table = files.write_table
    files.write_table = lambda frames, path: write_table(stall_after_first(frames), path)
main()
"""


@pytest.fixture
def start_command(tmp_path):
    """A function that starts `COMMAND_SCRIPT` on an output directory with an earlier result."""
    (tmp_path / "spill").mkdir()
    TABLE.write_parquet(tmp_path / "table.parquet")
    coterie.segment(TABLE, k=2, method="kmeans").save(tmp_path / "out")

    def start_process(mode, *flags, **popen_options):
        arguments = ["segment", "table.parquet", "-o", "out", "--k", "3", "--force", *flags]
        environment = os.environ | {"TMPDIR": str(tmp_path / "spill")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", COMMAND_SCRIPT, *arguments, mode]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes, **popen_options)

    return start_process


def read_output_and_spill_files(directory):
    paths = [*(directory / "out").iterdir(), *(directory / "spill").iterdir()]
    return {
        path.name: path.is_file() and path.read_bytes()
        for path in paths
        if not path.name.startswith("_jinja2-cache-")  # Compiled templates, which hold no data.
    }


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_preserves_earlier_outputs_and_leaves_no_spill_files(
    tmp_path, start_command, signal_number
):
    files_before = read_output_and_spill_files(tmp_path)
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start_command("stalled", preexec_fn=restore_sigint) as process:
        assert process.stdout.readline() == "writing\n"
        process.send_signal(signal_number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    files_after = read_output_and_spill_files(tmp_path)
    if signal_number == signal.SIGKILL:  # No cleanup can run, but the staged files are hidden.
        files_after = {name: data for name, data in files_after.items() if not name.startswith(".")}
    assert files_after == files_before


@pytest.mark.parametrize(
    ("mode", "output_format"),
    [("on_disk", "csv"), ("in_memory", "csv"), ("in_memory", "parquet"), ("in_memory", "xlsx")],
)
def test_write_error_is_reported_and_preserves_earlier_outputs(
    tmp_path, start_command, mode, output_format
):
    files_before = read_output_and_spill_files(tmp_path)
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (9999, 9999))
    with start_command(mode, "--format", output_format, preexec_fn=limit_file_size) as process:
        stderr = process.stderr.read()
    assert process.returncode == 2
    assert "File too large" in stderr
    assert "Traceback" not in stderr
    assert read_output_and_spill_files(tmp_path) == files_before


def test_workers_write_typed_excel_cells_and_the_client_writes_streams(
    tmp_path, force_partitioning, client
):
    TABLE.write_csv(tmp_path / "table.csv")
    force_partitioning()
    result = coterie.profile(tmp_path / "table.csv", "channel", scheduler=client)
    result.save(tmp_path, format="xlsx", with_input=True)
    sheet = fastexcel.read_excel(tmp_path / "segments.xlsx").load_sheet(0).to_polars()
    assert sheet.select("customer_id", "basket_value").equals(TABLE["customer_id", "basket_value"])
    with (tmp_path / "log").open("wb") as file:
        (tmp_path / "segments.csv").symlink_to(f"/dev/fd/{file.fileno()}")
        result.save(tmp_path)
    assert len(pl.read_csv(tmp_path / "log")) == len(TABLE)
