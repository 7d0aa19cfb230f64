import pickle
from datetime import date
from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from coterie.tables.column_kinds import get_column_kind, get_value_kind, to_numeric
from coterie.tables.parsing.parser import parse_columns
from coterie.tables.schema import Column, KindName

LEVELS = ("Low", "High")
NUMBER = Column("x", "number", "use")
DATE = Column("x", "date", "use", as_of=date(1970, 1, 31))
ORDINAL = Column("x", "ordinal", "use", levels=LEVELS)
CATEGORY = Column("x", "category", "use", levels=LEVELS)


def parse_cells(column, cells):
    return parse_columns(pl.DataFrame({"x": cells}), [column]).frame


@pytest.mark.parametrize("name", get_args(KindName))
def test_every_kind_name_has_one_instance_that_survives_pickling(name):
    kind = get_column_kind(name)
    assert kind.name == name
    assert pickle.loads(pickle.dumps(kind)) is kind


@pytest.mark.parametrize(
    ("column", "cell", "feature", "feature_text", "coordinate", "coordinate_text", "json_value"),
    [
        (NUMBER, "$1,240.00", 1240, "1,240", 1240, "1,240", 1240),
        (DATE, "1970-01-11", 20, "20 days old", 10, "11 Jan 1970", "1970-01-11"),
        (ORDINAL, " high", 2, "High", 1, "High", "High"),
    ],
)
def test_ordered_kind_converts_a_cell_to_a_feature_and_a_coordinate(
    column, cell, feature, feature_text, coordinate, coordinate_text, json_value
):
    kind, table = get_column_kind(column.kind), parse_cells(column, [cell, None])
    assert to_numeric(table, column).to_list() == [feature, None]
    assert kind.format_value(feature, column) == feature_text
    assert_array_equal(kind.to_coordinates(table["x"], column.levels), [coordinate, np.nan])
    assert kind.to_coordinate_range((feature, feature), column) == (coordinate, coordinate)
    assert kind.format_coordinate(coordinate, column.levels) == coordinate_text
    assert kind.to_json_value(coordinate, column.levels) == json_value


def test_date_coordinate_range_reverses_the_ages():
    assert get_column_kind("date").to_coordinate_range((5, 20), DATE) == (10, 25)


@pytest.mark.parametrize(("column", "expected"), [(ORDINAL, np.nan), (CATEGORY, 2)])
def test_unseen_level_is_missing_in_an_ordinal_and_pooled_in_a_category(column, expected):
    values = parse_cells(column, ["low", "Extreme", None])["x"]
    coordinates = get_column_kind(column.kind).to_coordinates(values, LEVELS)
    assert_array_equal(coordinates, [0, expected, np.nan])


@pytest.mark.parametrize(
    ("fields", "cell", "value_kind", "expected"),
    [
        ({"mean_magnitude": 3.0}, "3", "number", 3.0),
        ({"as_of": date(2024, 3, 5)}, "2024-03-05", "date", date(2024, 3, 5)),
        ({}, " web ", "constant", "web"),
    ],
)
def test_constant_is_parsed_as_the_kind_of_its_value(fields, cell, value_kind, expected):
    column = Column("x", "constant", "ignore", **fields)
    assert get_value_kind(column).name == value_kind
    assert parse_cells(column, [cell])["x"].to_list() == [expected]
