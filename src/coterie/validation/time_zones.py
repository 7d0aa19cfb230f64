"""Timestamps at a fixed UTC offset such as +05:30, for which Polars has no time zone."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import polars as pl

T = TypeVar("T")

UTC_OFFSET = r"([-+])(\d\d):?(\d\d)"  # Captures the sign, the hours and the minutes.
_SKIP_VALIDATION_VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_environment_lock = threading.RLock()


@contextmanager
def allow_fixed_offsets() -> Iterator[None]:
    """Let Polars import fixed-offset timestamps, which then need `convert_to_local_time`."""
    with _environment_lock:
        previous_value = os.environ.get(_SKIP_VALIDATION_VARIABLE)
        os.environ[_SKIP_VALIDATION_VARIABLE] = "1"
        try:
            yield
        finally:
            if previous_value is None:
                del os.environ[_SKIP_VALIDATION_VARIABLE]
            else:
                os.environ[_SKIP_VALIDATION_VARIABLE] = previous_value


def retry_with_fixed_offsets(convert: Callable[[], T]) -> T:
    """Call `convert`, and again under `allow_fixed_offsets` if Polars rejects a time zone."""
    try:
        return convert()
    except (pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
        if "time zone" not in str(error):
            raise
    with allow_fixed_offsets():
        return convert()


def convert_to_local_time(series: pl.Series) -> pl.Series:
    """Return fixed-offset timestamps as naive local times, and any other series unchanged."""
    dtype = series.dtype
    if not isinstance(dtype, pl.Datetime):
        return series
    if not (offset := re.fullmatch(UTC_OFFSET, dtype.time_zone or "")):
        return series
    sign, hours, minutes = offset.groups()
    utc_times = series.to_physical().cast(pl.Datetime(dtype.time_unit))
    return utc_times.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
