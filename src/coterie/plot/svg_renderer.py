"""Rendering of a figure as inline SVG, for the report.

The drawing stretches to any width. Its text is an HTML overlay, so that it keeps its size on a
phone, follows the direction of its script, and is truncated where it would overflow.
"""

from collections.abc import Sequence

from markupsafe import Markup, escape

from coterie.plot.colors import GRID_COLOR, choose_text_color
from coterie.plot.marks import Areas, Axis, Dots, Figure, Label, Lines, Path

VIEW_BOX_SIZE = 1000


def render_svg(figure: Figure) -> Markup:
    """Return `figure` as an HTML element, which the report's style sheet lays out."""
    x_axis, y_axis = figure.x_axis, figure.y_axis
    marks = list(figure.marks)
    if figure.height:
        style = f"height:{figure.height}px"
    else:
        aspect_ratio = abs((x_axis.end - x_axis.start) / (y_axis.end - y_axis.start))
        style = f"aspect-ratio:{aspect_ratio:.3f}"
    if y_axis.ticks:
        style += f";margin-left:{max(len(text) for _, text in y_axis.ticks) + 1}ch"
        grid_lines = [[(x_axis.start, y), (x_axis.end, y)] for y, _ in y_axis.ticks]
        marks.insert(0, Lines(grid_lines, GRID_COLOR, 1))
    shapes = "".join(_render_shape(mark, figure) for mark in marks if not isinstance(mark, Label))
    labels = "".join(_render_label(mark, figure) for mark in marks if isinstance(mark, Label))
    view_box = f"0 0 {VIEW_BOX_SIZE} {VIEW_BOX_SIZE}"
    return Markup(
        f'<div class="chart" role="img" aria-label="{escape(figure.description)}">'
        + (f'<div class="y-title">{escape(y_axis.title)}</div>' if y_axis.title else "")
        + f'<div class="plot" style="{style}">'
        + f'<svg viewBox="{view_box}" preserveAspectRatio="none">{shapes}</svg>'
        + _render_ticks(x_axis, css_class="x", css_offset="left")
        + _render_ticks(y_axis, css_class="y", css_offset="bottom")
        + f"{labels}</div>"
        + (f'<div class="x-title">{escape(x_axis.title)}</div>' if x_axis.title else "")
        + "</div>"
    )


def _render_shape(mark: Lines | Areas | Dots, figure: Figure) -> str:
    """Return one `<path>` element for all the shapes of `mark`."""
    match mark:
        case Lines(paths, color, width, is_dashed):
            attributes = f'stroke="{color}" stroke-width="{width}"'
            if is_dashed:
                attributes += ' stroke-dasharray="4 5"'
            path_data = _format_path_data(paths, figure, suffix="")
        case Areas(outlines, color, opacity):
            attributes = f'fill="{color}"'
            if opacity < 1:
                attributes += f' opacity="{opacity}"'
            path_data = _format_path_data(outlines, figure, suffix="z")
        case Dots(points, color, diameter, opacity):
            # The round cap of a zero-length line stays circular when the drawing is stretched.
            attributes = f'stroke="{color}" stroke-width="{diameter}" opacity="{opacity}"'
            path_data = _format_path_data([[point] for point in points], figure, suffix="h0")
    return f'<path {attributes} d="{path_data}"/>'


def _format_path_data(paths: Sequence[Path], figure: Figure, suffix: str) -> str:
    """Return a `d` attribute in view box coordinates, with the command `suffix` after each path."""
    normalize_x, normalize_y = figure.x_axis.normalize_value, figure.y_axis.normalize_value
    return "".join(
        "M"
        + " ".join(
            f"{VIEW_BOX_SIZE * normalize_x(x):.0f} {VIEW_BOX_SIZE * (1 - normalize_y(y)):.0f}"
            for x, y in path
        )
        + suffix
        for path in paths
    )


def _render_label(label: Label, figure: Figure) -> str:
    x, y = label.point
    left, bottom = figure.x_axis.normalize_value(x), figure.y_axis.normalize_value(y)
    if label.badge_color:
        css_class = "badge"
        colors = f"--colour:{label.badge_color};--on:{choose_text_color(label.badge_color)}"
    else:
        css_class, colors = f"label {label.side}", f"color:{label.color}"
    style = f"left:{left:.1%};bottom:{bottom:.1%};{colors}"
    return f'<span class="{css_class}" dir="auto" style="{style}">{escape(label.text)}</span>'


def _render_ticks(axis: Axis, css_class: str, css_offset: str) -> str:
    return "".join(
        f'<span class="{css_class}" style="{css_offset}:{axis.normalize_value(position):.1%}">'
        f"{escape(text)}</span>"
        for position, text in axis.ticks
    )
