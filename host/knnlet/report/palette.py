"""Assign each class a color and a marker, so that color is never the only distinction."""

import numpy as np
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

# Okabe and Ito's colorblind-safe palette, without yellow, which has low contrast on white.
_OKABE_ITO = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
COLORS = (*_OKABE_ITO, "#7744ee", "#774411", "#882255")  # with the same minimum separation
_MARKERS = "os^DvPX<>p*"  # 11 markers and 10 colors give 110 distinct pairs


def get_color(class_index: int) -> str:
    return COLORS[class_index % len(COLORS)]


def get_marker(class_index: int) -> str:
    return _MARKERS[class_index % len(_MARKERS)]


def format_marker_points(class_index: int) -> str:
    """Return the marker as the `points` of an SVG polygon about 20 units wide, for legends."""
    style = MarkerStyle(get_marker(class_index))
    path = style.get_path().transformed(style.get_transform() + Affine2D().scale(20, -20))
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in np.asarray(path.to_polygons()[0]))
