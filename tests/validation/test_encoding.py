"""Encoding of tables with text and missing values, from every supported container."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from coterie.errors import InputError
from coterie.validation.encoding import encode_table

TABLE = {
    "channel": ["web", None, "shop", " ", "web"],
    "spend": [1.0, 2.0, None, 4.0, 9.0],
    "member": [True, False, True, True, None],
    "visits": [3, 1, 4, 1, 5],
}
CONTAINERS = {
    "pandas": pd.DataFrame,
    "pandas nullable": lambda table: pd.DataFrame(table).convert_dtypes(),
    "pandas category": lambda table: pd.DataFrame(table).astype({"channel": "category"}),
    "polars": pl.DataFrame,
    "polars category": lambda table: pl.DataFrame(table).cast({"channel": pl.Categorical}),
    "arrow": pa.table,
    "objects": lambda table: pd.DataFrame(table).to_numpy(),
    "lists": lambda table: list(zip(*table.values(), strict=True)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_block(container):
    encoding, block = encode_table(CONTAINERS[container](TABLE))
    assert encoding.categories == (("shop", "web", None), (False, True, None))
    assert_array_equal(block.codes.T, [[1, 2, 0, 2, 1], [1, 0, 1, 1, 2]])
    assert_array_equal(block.numbers.T, [[1, 2, 4, 4, 9], [3, 1, 4, 1, 5]])
    assert_array_equal(encoding.transform(pl.DataFrame(TABLE)).codes, block.codes)
    assert encoding.inverse_transform(block.numbers, block.codes)[1].tolist() == [
        None,
        2.0,
        False,
        1.0,
    ]


def test_all_missing_values_are_one_level():
    values = ["web", None, "shop", np.nan, "web", pd.NA, pd.NaT, "", float("nan")]
    encoding, block = encode_table([[cell] for cell in values])
    assert encoding.categories == (("shop", "web", None),)
    assert block.codes.ravel().tolist() == [1, 2, 0, 2, 1, 2, 2, 2, 2]


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int64", "uint64", "float32", "float64", object]
)
@pytest.mark.parametrize("order", "CF")
def test_numeric_levels_round_trip(dtype, order):
    values = np.random.default_rng(0).choice([0, 7, 9, 127], (300, 3)).astype(dtype, order=order)
    encoding, block = encode_table(values, "all")
    assert_array_equal(encoding.inverse_transform(block.numbers, block.codes), values)
    unseen = np.array([[7, 8, -5], [10**12, 127, 0.5]])
    assert encoding.transform(unseen).codes.tolist() == [[1, -1, -1], [-1, 3, -1]]


@pytest.mark.parametrize(
    "values", [[-128, 127, 0], [2**62, -(2**62), 2**62 + 1], [0.5, 0.25, np.inf]]
)
def test_extreme_numeric_levels_stay_distinct(values):
    encoding, _ = encode_table(
        np.array(values, np.int8 if values[0] == -128 else None)[:, None], "all"
    )
    assert encoding.categories == (tuple(sorted(values)),)


def test_dates_are_the_same_levels_in_every_container():
    days = {"day": [datetime.datetime(2024, 1, 2), None, datetime.datetime(2023, 5, 6)]}
    encoding, block = encode_table(pd.DataFrame(days))
    for table in (pl.DataFrame(days), pd.DataFrame(days).astype("M8[ns]").to_numpy()):
        assert encoding.transform(table).codes.tolist() == block.codes.tolist() == [[1], [2], [0]]


def test_keep_missing_leaves_values_missing():
    encoding, block = encode_table(pl.DataFrame(TABLE), keep_missing=True)
    for encoded in (block, encoding.transform(pd.DataFrame(TABLE))):
        assert encoded.codes[:, 0].tolist() == [1, -1, 0, -1, 1]
        assert np.isnan(encoded.numbers[2, 0])


def test_frame_columns_are_matched_by_name():
    frame = pd.DataFrame(TABLE)
    encoding, block = encode_table(frame)
    assert_array_equal(encoding.transform(frame.iloc[:, ::-1].assign(extra=0)).codes, block.codes)
    with pytest.raises(InputError, match="spend"):
        encoding.transform(frame.drop(columns="spend"))


@pytest.mark.parametrize(
    "categorical",
    [
        [3, 0, 2],
        ["channel", "member", -1],
        np.array([True, False, True, True]),
        pd.Index([0, 2, 3]),
    ],
)
def test_categorical_accepts_indices_names_and_masks(categorical):
    assert encode_table(pd.DataFrame(TABLE), categorical)[0].categorical_indices == (0, 2, 3)


@pytest.mark.parametrize(
    ("table", "categorical", "message"),
    [
        (pd.DataFrame(TABLE), ["town"], "'town'"),
        (pd.DataFrame(TABLE), [4], "no column"),
        (pd.DataFrame(TABLE), ["member"], "'channel' is not numeric"),
        (pd.DataFrame({"a": [1, np.inf]}), None, "'a' holds infinity"),
        (pd.DataFrame({"a": []}), None, "empty"),
        (["a", "b"], None, "2D"),
    ],
)
def test_invalid_input_raises_input_error(table, categorical, message):
    with pytest.raises(InputError, match=message):
        encode_table(table, categorical)
