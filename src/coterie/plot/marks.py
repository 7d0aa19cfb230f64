"""The model of a figure, as axes and a list of marks, which is independent of any renderer."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

from coterie.errors import InputError
from coterie.formatting import format_number, round_up_step
from coterie.plot.colors import TEXT_COLOR

Point = tuple[float, float]
Path = Sequence[Point]
Tick = tuple[float, str]  # A position and its text.


class Axis(NamedTuple):
    """An axis that runs from `start`, at the left or the bottom, to `end`."""

    start: float
    end: float
    title: str = ""
    ticks: Sequence[Tick] = ()

    @classmethod
    def from_values(
        cls, values: Sequence[float], title: str, format_tick: Callable[[float], str] | None = None
    ) -> Self:
        """Return an axis with round ticks, the first and last of which enclose `values`."""
        if non_finite := [value for value in values if not math.isfinite(value)]:
            raise InputError(
                f"The axis {title!r} has the value {non_finite[0]}, but values must be finite to "
                "be drawn. Remove it from the input."
            )
        low, high = min(values), max(values)
        step = round_up_step((high - low or abs(high) or 1) / 6)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        positions = [multiple * step for multiple in range(first, last + 1)]
        digits = max(3, len(str(abs(first))) + 1)
        ticks = [
            (position, format_tick(position) if format_tick else format_number(position, digits))
            for position in positions
        ]
        return cls(positions[0], positions[-1], title, ticks)

    def normalize_value(self, value: float) -> float:
        """Return the position of `value` as a fraction of the axis: 0 at `start`, 1 at `end`."""
        return (value - self.start) / (self.end - self.start)


class Lines(NamedTuple):
    """Polylines in one style."""

    paths: Sequence[Path]
    color: str = TEXT_COLOR
    width: float = 1.5
    is_dashed: bool = False


class Areas(NamedTuple):
    """Filled polygons in one style."""

    outlines: Sequence[Path]
    color: str
    opacity: float = 1.0


class Dots(NamedTuple):
    """Circular markers in one style."""

    points: Path
    color: str = TEXT_COLOR
    diameter: float = 6
    opacity: float = 1.0


class Label(NamedTuple):
    """Text on one `side` of `point`. With a `badge_color`, it is drawn on a filled circle."""

    point: Point
    text: str
    side: Literal["center", "left", "right", "above left", "above right"] = "center"
    color: str = TEXT_COLOR
    badge_color: str | None = None


Mark = Lines | Areas | Dots | Label


class Figure(NamedTuple):
    """Marks in data coordinates, back to front. Widths, diameters and `height` are in CSS pixels.

    Attributes
    ----------
    description : str
        The alternative text, for screen readers.
    height : int or None
        None gives both axes the same scale.
    legend : sequence of (color, text)
    """

    description: str
    x_axis: Axis
    y_axis: Axis
    marks: Sequence[Mark]
    height: int | None = 170
    legend: Sequence[tuple[str, str]] = ()


def make_rectangle(left: float, right: float, bottom: float, top: float) -> Path:
    """Return the four corners of an axis-aligned rectangle."""
    return [(left, bottom), (left, top), (right, top), (right, bottom)]
