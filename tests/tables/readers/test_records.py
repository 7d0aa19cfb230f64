import json
import subprocess
import sys

import pytest

import coterie
from coterie.tables import limits

READ_UNDER_MEMORY_LIMIT = """
import json, resource, sys
import coterie
coterie.read([{"a": 1}])
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
tables = {
    "flat": [{f"k{i}": 1} for i in range(30_000)],
    "nested": [{"a": {f"k{i}": 1}} for i in range(30_000)],
    "crossed": [{f"a{i % 200}": {f"b{i // 200}": 1}} for i in range(30_000)],
    "listed": [{"a": [{f"k{i}": 1}]} for i in range(30_000)],
    "sparse": [{f"k{i % 9000}": 1} for i in range(60_000)],
    "sparse list": [{"a": [{f"k{i % 9000}": 1} for i in range(60_000)]}],
}
for name, table in tables.items():
    if sys.argv[1] == "columns":
        table = {"column": table}
    elif sys.argv[1] != "records":
        lines = "\\n".join(map(json.dumps, table))
        with open("table.json", "w") as file:
            file.write(json.dumps(table) if sys.argv[1] == "array" else lines)
        table = "table.json"
    try:
        coterie.read(table)
    except coterie.InputError as error:
        assert f"{'cells' if 'sparse' in name else 'columns'} is past the limit" in str(error)
    else:
        sys.exit(name)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA caps mappings only on Linux")
@pytest.mark.parametrize("layout", ["array", "lines", "records", "columns"])
def test_wide_records_are_rejected_within_a_memory_limit(layout, tmp_path, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")  # Thread stacks count toward the cap.
    script = READ_UNDER_MEMORY_LIMIT.replace('"table.json"', repr(str(tmp_path / "table.json")))
    subprocess.run([sys.executable, "-c", script, layout], check=True, timeout=60)


def test_limits_count_flattened_columns_and_cells(monkeypatch):
    records = [{"a": 1, "b": {"c": 1, "d": [1]}}, {"b": None, "e": 2}]
    monkeypatch.setattr(limits, "MAX_COLUMNS", 4)
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_CELLS", 9)
    assert coterie.read(records).columns == ["a", "b.c", "b.d", "e"]
    with pytest.raises(coterie.InputError, match="5 columns"):
        coterie.read([*records, {"b": {"f": 1}}])
    with pytest.raises(coterie.InputError, match="cells"):
        coterie.read(records * 2)


@pytest.mark.parametrize("depth", [150, 5000])
def test_deeply_nested_json_is_rejected(depth, tmp_path):
    (path := tmp_path / "deep.json").write_text('[{"a":' + "[" * depth + "]" * depth + "}]")
    with pytest.raises(coterie.InputError, match="Flatten"):
        coterie.read(path)


@pytest.mark.parametrize(
    "last_record", [{"b": 1}, {"a": {"c": 1, "d": 1}}, {"a": [{"c": 1, "d": 1}]}]
)
def test_keys_after_uniform_records_are_counted(last_record, monkeypatch, tmp_path):
    (path := tmp_path / "records.json").write_text(json.dumps([{"a": None}] * 2000 + [last_record]))
    monkeypatch.setattr(limits, "MAX_COLUMNS", 1)
    with pytest.raises(coterie.InputError, match="2 columns"):
        coterie.read(path)
