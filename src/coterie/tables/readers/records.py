"""Parse JSON records, and check the size that any list of records expands to.

Polars gives every record a cell for every key of any record, so a small input with many different
keys expands quadratically. The expanded size is therefore checked before Polars sees the input.
"""

import io
import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import Any

import msgspec
import polars as pl

from coterie.blocks.threads import split_range
from coterie.errors import InputError
from coterie.tables import limits

_BATCH_ROWS = 500  # Records that are held as Python objects at once.
_MAX_DEPTH = 100
_SCALAR = str | float | bool | None


class _RecordShape:
    """The keys seen in the values at one path of the records, and the shapes below that path."""

    def __init__(self) -> None:
        self.keys: set[Any] = set()
        self.fields: defaultdict[Any, _RecordShape] = defaultdict(_RecordShape)
        self.items: _RecordShape | None = None
        self.item_count = 0

    def add_values(self, values: Sequence[Any], depth: int = 0) -> None:
        """Record the keys and list items in `values`, which are nested `depth` levels deep."""
        limits.check_limit(depth, _MAX_DEPTH, "levels of nesting", "Flatten the records.")
        if lists := _filter_instances(values, (list, tuple)):
            self.items = self.items or _RecordShape()
            self.item_count += sum(map(len, lists))
            self.items.add_values(list(chain.from_iterable(lists)), depth + 1)
        records = _filter_instances(values, (Mapping,))
        self.keys.update(*records)
        cell_types = set(map(type, chain.from_iterable(record.values() for record in records)))
        nested_types = {cls for cls in cell_types if issubclass(cls, Mapping | list | tuple)}
        nested_values = defaultdict(list)
        for record in records if nested_types else ():
            for key, value in record.items():
                if type(value) in nested_types:
                    nested_values[key].append(value)
        for key, children in nested_values.items():
            self.fields[key].add_values(children, depth + 1)

    def count_cells(self, row_count: int) -> Counter[str]:
        """Return the leaf `columns`, and the `cells` that `row_count` values expand to."""
        leaf_count = len(self.keys) - len(self.fields) if self.keys or self.items else 1
        size = Counter(columns=leaf_count, cells=leaf_count * row_count)
        for field in self.fields.values():
            size += field.count_cells(row_count)
        return size + self.items.count_cells(self.item_count) if self.items else size

    def build_type(self) -> Any:
        """Return a msgspec type that accepts only values that add no key and no list of records."""
        value_type: Any = _SCALAR | list[_SCALAR] if self.items else _SCALAR
        if not self.keys:
            return value_type
        keys = {f"field_{index}": key for index, key in enumerate(self.keys)}
        fields = [
            (name, self.fields[key].build_type() if key in self.fields else _SCALAR, None)
            for name, key in keys.items()
        ]
        options: dict[str, Any] = {"rename": keys, "forbid_unknown_fields": True, "gc": False}
        return value_type | msgspec.defstruct("Record", fields, **options)


def _filter_instances(values: Sequence[Any], bases: tuple[type, ...]) -> list[Any]:
    types = {cls for cls in set(map(type, values)) if issubclass(cls, bases)}
    return [value for value in values if type(value) in types] if types else []


def check_record_limits(batches: Iterable[Sequence[Any]]) -> None:
    """Raise `InputError` if the records in `batches` expand past the column or cell limit."""
    shape, row_count = _RecordShape(), 0
    for batch_count, batch in enumerate(batches, 1):
        shape.add_values(batch)
        row_count += len(batch)
        if batch_count.bit_count() == 1:  # At powers of two, since a check costs O(columns).
            _check_size(shape.count_cells(row_count))
    _check_size(shape.count_cells(row_count))


def _check_size(size: Counter[str]) -> None:
    limits.check_column_count(size["columns"])
    limits.check_in_memory_size(cell_count=size["cells"])


def parse_json(text: str) -> pl.DataFrame:
    """Parse JSON Lines, or one array of objects."""
    try:
        try:
            return _parse_strict_json(text)
        except (pl.exceptions.PolarsError, msgspec.DecodeError):
            # Python's `json` writes and accepts NaN, and its errors have a line number.
            documents = [text] if text.lstrip().startswith("[") else re.split(r"\r\n?|\n", text)
            return _parse_strict_json("\n".join(map(_normalize_json, documents, count(1))))
    except RecursionError:
        raise InputError(f"The JSON is nested over {_MAX_DEPTH} levels deep. Flatten it.") from None


def _parse_strict_json(text: str) -> pl.DataFrame:
    content = text.strip().encode()
    _check_json_limits(content)
    if content.startswith(b"["):
        return pl.read_json(io.BytesIO(content), infer_schema_length=None)
    return pl.scan_ndjson(content, infer_schema_length=None).collect()


def _check_json_limits(content: bytes) -> None:
    """Apply `check_record_limits` to JSON `content`, without decoding all of it at once."""
    if content.startswith(b"["):
        records = msgspec.json.decode(content, type=list[msgspec.Raw])
    else:
        records = msgspec.json.Decoder(msgspec.Raw).decode_lines(content)
    decode, shape = msgspec.json.Decoder().decode, _RecordShape()
    shape.add_values(list(map(decode, records[:_BATCH_ROWS])))
    _check_size(shape.count_cells(len(records)))
    try:  # Usually the first batch has every key, and validating is faster than building dicts.
        deque(map(msgspec.json.Decoder(shape.build_type()).decode, records), maxlen=0)
    except (msgspec.ValidationError, ValueError):
        batches = (records[span] for span in split_range(len(records), _BATCH_ROWS))
        check_record_limits(list(map(decode, batch)) for batch in batches)


def _normalize_json(document: str, first_line: int) -> str:
    """Return `document`, which starts on line `first_line`, as one line of strict JSON."""
    constants = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
    try:
        return document.strip() and json.dumps(json.loads(document, parse_constant=constants.get))
    except json.JSONDecodeError as error:
        line_number = first_line + error.lineno - 1
        raise InputError(f"Line {line_number:,} is not JSON: {error.msg}.") from None
