import pytest

from coterie.formatting import format_number, format_percent
from coterie.profiling.columns import ProfiledColumn
from coterie.tables.column_kinds import get_column_kind


@pytest.mark.parametrize(
    ("value", "text"),
    [(1243, "1,240"), (-0.0, "0"), (-0.03125, "−0.0312"), (48.51e6, "48.5M"), (999_999, "1M")],
)
def test_format_number_keeps_three_significant_digits(value, text):
    assert format_number(value) == text


def test_only_zero_and_one_format_as_0_and_100_percent():
    assert [format_percent(share) for share in (0, 0.004, 0.5, 0.996, 1)] == [
        "0%",
        "<1%",
        "50%",
        ">99%",
        "100%",
    ]


@pytest.mark.parametrize(
    ("origin", "spread", "value", "text"),
    [(1970, 18, 1963, "1963"), (51.5, 0.02, 51.5123, "51.512"), (1970, 900, 1963, "1,960")],
)
def test_narrow_spread_gets_more_digits(origin, spread, value, text):
    column = ProfiledColumn("x", get_column_kind("number"), "use", origin=origin, spread=spread)
    assert column.format_value(value) == text
