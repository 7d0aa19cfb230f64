"""Build the schema of a column whose kind the `kind` option sets."""

import re

from msgspec.structs import replace

from coterie.errors import InputError, mention_option
from coterie.tables import limits
from coterie.tables.inference.builders import (
    build_category_column,
    build_date_column,
    build_number_column,
)
from coterie.tables.inference.formats import FormatResolver
from coterie.tables.inference.ordinals import (
    infer_level_order,
    infer_natural_order,
    infer_ordinal_levels,
)
from coterie.tables.parsing.parser import ColumnParser
from coterie.tables.parsing.tokens import is_nonresponse, make_level_key
from coterie.tables.schema import Column


def build_column_of_kind(parser: ColumnParser, kind: str, resolver: FormatResolver) -> Column:
    """Return the schema for a requested `kind`. An ordinal may list its order: "ordinal:S<M<L"."""
    name, reason = parser.name, "its kind was given"
    if kind in ("id", "text"):
        return Column(name, "id" if kind == "id" else "text", "ignore", reason)
    if kind == "category":
        _check_level_count(parser, f"Merge levels, or exclude it with {mention_option('ignore')}.")
        return replace(build_category_column(parser), reason=reason)
    if kind.partition(":")[0] == "ordinal":
        levels = _resolve_requested_order(parser, kind.partition(":")[2])
        return Column(name, "ordinal", "use", reason, levels=levels)
    if kind not in ("number", "date"):
        raise InputError(
            f"{mention_option('kind')} takes number, category, ordinal, date, id or text, "
            f"not {kind!r}."
        )
    build_column = build_number_column if kind == "number" else build_date_column
    column, values = build_column(parser, resolver)
    if not values.count():
        raise InputError(
            f"No cell of {name!r} can be read as a {kind}. Set another {mention_option('kind')}."
        )
    return replace(column, reason=reason)


def _resolve_requested_order(parser: ColumnParser, order_text: str) -> tuple[str, ...]:
    """Return the levels in the order of `order_text`, such as "S<M<L", or else as inferred."""
    _check_level_count(parser, "Make it a number.")
    levels = [level for level in parser.level_counts if not is_nonresponse(level)]
    if order_text:
        levels_by_key = {make_level_key(level): level for level in levels}
        items = re.split(r"(?<=[^<])<", order_text)  # A level may itself start with "<".
        order = tuple(
            dict.fromkeys(levels_by_key.get(make_level_key(item), item.strip()) for item in items)
        )
        if omitted_levels := [level for level in levels if level not in order]:
            raise InputError(
                f"The order that {mention_option('kind')} sets for {parser.name!r} leaves out "
                f"{omitted_levels[0]!r}. List every level."
            )
        return order
    inferred_order = (
        infer_ordinal_levels(parser, is_declared_ordered=True)
        or infer_level_order(frozenset(levels))
        or infer_natural_order(levels)
    )
    if not inferred_order:
        example = {parser.name: f"ordinal:{'<'.join(sorted(levels)[:12])}"}
        raise InputError(
            f"The levels of {parser.name!r} have no known order. Give the order from low to high, "
            f"as in {mention_option('kind', example)}."
        )
    return inferred_order


def _check_level_count(parser: ColumnParser, remedy: str) -> None:
    description = f"levels in {parser.name!r}"
    limits.check_limit(parser.distinct_count, limits.MAX_LEVELS, description, remedy)
