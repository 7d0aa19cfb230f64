"""Rendering of a figure with Matplotlib, which is imported only when a figure is drawn."""

import math
import textwrap
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from coterie.formatting import truncate_text
from coterie.plot.colors import GRID_COLOR, MUTED_COLOR, choose_text_color
from coterie.plot.marks import Areas, Axis, Dots, Figure, Label, Lines, Mark

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis as MatplotlibAxis
    from matplotlib.text import Text

MAX_TEXT_LENGTH = 60
PIXELS_PER_INCH = 96  # CSS pixels.
POINTS_PER_INCH = 72
POINTS_PER_PIXEL = POINTS_PER_INCH / PIXELS_PER_INCH

# Text metrics, in points.
FONT_SIZE = 9
CHARACTER_WIDTH = 6
LINE_HEIGHT = 10
MIN_LINE_HEIGHT = 3

# For each `Label.side`: the horizontal and the vertical alignment, and the offset in points.
LABEL_ALIGNMENTS = {
    "center": ("center", "center", (0, 0)),
    "left": ("right", "center", (-5, 0)),
    "right": ("left", "center", (5, 0)),
    "above left": ("right", "bottom", (-3, 3)),
    "above right": ("left", "bottom", (3, 3)),
}


class _TextParsing(TypedDict):
    parse_math: bool
    usetex: bool


# By default, Matplotlib would parse "$…$" in a user's text as mathematics.
LITERAL_TEXT = _TextParsing(parse_math=False, usetex=False)


def render_matplotlib(figure: Figure, ax: "Axes | None") -> "Axes":
    """Draw `figure` on `ax`, or on new axes of a suitable size, and return the axes."""
    if ax is None:
        from matplotlib import pyplot

        height_inches = min(max(4.5, (figure.height or 0) / PIXELS_PER_INCH + 1), 60)
        _, ax = pyplot.subplots(figsize=(8, height_inches), layout="constrained")
    for index, mark in enumerate(figure.marks):
        _draw_mark(mark, ax, zorder=2 + index / len(figure.marks))
    ax.tick_params(bottom=False, left=False, labelcolor=MUTED_COLOR)
    width, height = (pixels / ax.figure.dpi * POINTS_PER_INCH for pixels in ax.bbox.size)
    for axis, target, spine, length in (
        (figure.x_axis, ax.xaxis, "bottom", width),
        (figure.y_axis, ax.yaxis, "left", height),
    ):
        _draw_ticks(axis, target, length)
        target.set_label_text(axis.title, **LITERAL_TEXT)
        ax.spines[spine].set(visible=bool(axis.ticks), color=GRID_COLOR)
    ax.set(
        xlim=(figure.x_axis.start, figure.x_axis.end),
        ylim=(figure.y_axis.start, figure.y_axis.end),
        aspect="auto" if figure.height else "equal",
    )
    ax.spines[["top", "right"]].set_visible(False)
    if figure.legend:
        _draw_legend(figure, ax)
    return ax


def _draw_mark(mark: Mark, ax: "Axes", zorder: float) -> None:
    """Add one artist for `mark` to `ax`."""
    from matplotlib.artist import Artist
    from matplotlib.collections import LineCollection, PolyCollection

    artist: Artist
    match mark:
        case Lines(paths, color, width, is_dashed):
            line_style = "--" if is_dashed else "-"
            lines = LineCollection(paths, color=color, lw=width * POINTS_PER_PIXEL, ls=line_style)
            artist = ax.add_collection(lines, autolim=False)
        case Areas(outlines, color, opacity):
            polygons = PolyCollection(outlines, color=color, alpha=opacity, lw=0)
            artist = ax.add_collection(polygons, autolim=False)
        case Dots(points, color, diameter, opacity):
            x, y = np.reshape(points, (-1, 2)).T
            marker_size = (diameter * POINTS_PER_PIXEL) ** 2
            artist = ax.scatter(x, y, marker_size, color=color, alpha=opacity, linewidths=0)
        case Label():
            artist = _draw_label(mark, ax)
    artist.set_zorder(zorder)
    artist.set_clip_on(False)


def _draw_label(label: Label, ax: "Axes") -> "Text":
    from matplotlib.transforms import ScaledTranslation

    horizontal, vertical, offset = LABEL_ALIGNMENTS[label.side]
    content = truncate_text(label.text, MAX_TEXT_LENGTH)
    text = ax.text(
        *label.point,
        content,
        color=label.color,
        ha=horizontal,
        va=vertical,
        size=FONT_SIZE,
        **LITERAL_TEXT,
    )
    if label.badge_color:
        shape = "circle" if len(label.text) < 3 else "round"
        badge = {"boxstyle": shape, "facecolor": label.badge_color, "edgecolor": "white"}
        text.set(color=choose_text_color(label.badge_color), bbox=badge, weight="bold")
    if any(offset):
        x_inches, y_inches = (points / POINTS_PER_INCH for points in offset)
        shift = ScaledTranslation(x_inches, y_inches, ax.figure.dpi_scale_trans)
        text.set_transform(ax.transData + shift)
    return text


def _draw_ticks(axis: Axis, target: "MatplotlibAxis", length: float) -> None:
    """Set the ticks of `axis` on `target`, which is `length` points long.

    Labels that would overlap are rotated, then shrunk, and finally subsampled.
    """
    from matplotlib.ticker import FixedFormatter, FixedLocator

    spacing = length / max(len(axis.ticks), 1)
    stride = 1 if spacing >= MIN_LINE_HEIGHT else math.ceil(LINE_HEIGHT / spacing)
    ticks = axis.ticks[::stride]
    texts = [truncate_text(text, MAX_TEXT_LENGTH) for _, text in ticks]
    target.set_major_locator(FixedLocator([position for position, _ in ticks]))
    target.set_major_formatter(FixedFormatter(texts))
    properties: dict[str, object] = dict(LITERAL_TEXT)
    if MIN_LINE_HEIGHT <= spacing < LINE_HEIGHT:
        properties["size"] = spacing
    label_width = (max(map(len, texts), default=0) + 0.5) * CHARACTER_WIDTH
    if target is target.axes.xaxis and label_width > spacing:
        is_vertical = spacing < 4 * CHARACTER_WIDTH
        properties |= {"rotation": 90} if is_vertical else {"rotation": 40, "ha": "right"}
    # Matplotlib creates ticks lazily, copying every property of the first except `parse_math`.
    # Creating them now is slow, so it is done only if that property matters.
    if any("$" in text for text in texts):
        target.get_major_ticks()
    for tick in target.majorTicks:
        tick.label1.set(**properties)


def _draw_legend(figure: Figure, ax: "Axes") -> None:
    from matplotlib.patches import Patch

    handles = [Patch(color=color) for color, _ in figure.legend]
    legend = ax.legend(
        handles, [" "] * len(handles), frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for entry, (_, text) in zip(legend.get_texts(), figure.legend, strict=True):
        wrapped = textwrap.fill(truncate_text(text, MAX_TEXT_LENGTH), 30)
        entry.set(text=wrapped, size=FONT_SIZE, **LITERAL_TEXT)
