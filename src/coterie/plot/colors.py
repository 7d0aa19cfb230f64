"""The palette: a color for each segment id, and a diverging scale for effects."""

from bisect import bisect

TEXT_COLOR = "#1b2230"
MUTED_COLOR = "#5b6474"
GRID_COLOR = "#e3e6eb"
POPULATION_COLOR = "#ced3db"
NOISE_COLOR = "#9aa1ad"
ACCENT_COLOR = "#b3400c"

# Okabe and Ito's palette (2008), then Paul Tol's. Each is distinguishable with color blindness.
# No twenty colors are, so figures also show each segment's id.
SEGMENT_COLORS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#ddcc77"),
    *("#882255", "#44aa99", "#999933", "#aa4499", "#117733", "#ee8866", "#225555", "#bbcc33"),
    *("#663333", "#99ddff", "#666633", "#ffaabb"),
)

# From far below the population to far above it: purple to orange, unlike any segment's color.
SHADES = (
    *("#9488bf", "#b2abd2", "#d3d1e8", "#ecebf5"),
    "#ffffff",
    *("#fef0dc", "#fed9a6", "#fdb863", "#ec9226"),
)
SHADE_THRESHOLDS = (0.08, 0.2, 0.35, 0.5)


def get_segment_color(segment_id: int) -> str:
    """Return the color of `segment_id`, which survives merges and refits. Noise, 0, is gray."""
    return SEGMENT_COLORS[(segment_id - 1) % len(SEGMENT_COLORS)] if segment_id > 0 else NOISE_COLOR


def choose_text_color(background: str) -> str:
    """Return black or white, whichever contrasts more with the `#rrggbb` color `background`."""
    red, green, blue = ((channel / 255) ** 2.2 for channel in bytes.fromhex(background[1:]))
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return "#000000" if luminance > 0.179 else "#ffffff"


def choose_shade_index(signed_effect: float) -> int:
    """Return the index in `SHADES` for a `signed_effect` in [-1, 1]."""
    offset = bisect(SHADE_THRESHOLDS, abs(signed_effect))
    return len(SHADES) // 2 + (offset if signed_effect > 0 else -offset)
