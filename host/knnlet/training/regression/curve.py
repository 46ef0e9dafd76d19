"""A model of one input: a sampled spline, which two distance-weighted neighbors interpolate."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
lazy from scipy import interpolate

from knnlet.model import units
from knnlet.model.model_data import ModelData
from knnlet.model.regression_model import RegressionModel
from knnlet.model.tasks.regression import Weighting
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.options import Options
from knnlet.training.quantization.quantizer import Readings
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.quantization import quantize_design
from knnlet.training.regression.selection import Design, standardize_targets
from knnlet.training.splits import make_dataset_folds

type Curve = Callable[[NDArray], NDArray]  # maps inputs, (samples,), to (samples, targets)

_EXTENSION = 0.1  # of the range: the curve continues this far as a line, and saturates beyond
_MAX_KNOTS = 300
_MIN_SMOOTHED_KNOTS = 5
_FOLD_COUNT = 20
_BANDWIDTHS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.5)  # of smoothing splines, in ranges
_NODE_COUNTS = (32, 64, 128, 256, 512, 1024)
_GRADINGS = (1, 0.1, 0.02)  # the node spacing where knots are dense, relative to the largest
_MIN_UNITS_PER_RANGE = 30_000
_ERROR_FRACTION = 0.02  # of the cross-validated error of linear interpolation, or of the spline
_MIN_TOLERANCE = 5e-5  # in standard deviations of a target


def is_curve(data: RegressionSet, options: Options) -> bool:
    """Return whether `data` has one varying input, and `options` leave the averaging open."""
    is_open = options.k == options.weights == "default" and not options.scaling
    has_one_input = data.X.shape[1] == 1 and np.ptp(data.X) > 0
    return bool(is_open and has_one_input and options.metric != "cosine")


def build_curve(
    data: RegressionSet, options: Options, count_rows: Callable[[ModelData], int]
) -> tuple[ModelData, str]:
    """Return the model with the fewest nodes that follows the best spline, and the spline's name.

    `count_rows(model_data)` is the number of rows that such a model may have.
    """
    low, span = data.X.min(), np.ptp(data.X)
    x, (y, scales) = (data.X[:, 0] - low) / span, standardize_targets(data.y)
    errors = _cross_validate(data, x, y, options.seed)
    name, fit = min(errors, key=errors.__getitem__)
    curve = fit(*_merge_knots(x, y))
    error = next(iter(errors.values())) if name != "smoothing spline" else errors[name, fit]
    tolerance = max(_ERROR_FRACTION * error, _MIN_TOLERANCE)

    weighting = Weighting.from_name("distance", options.metric)
    design = Design(fit_scaling(data.X, "minmax"), "minmax", 2, options.metric, weighting)
    readings = _make_readings(data.X)
    assert readings.clip_bounds is not None
    bounds = (units.from_raw(readings.clip_bounds, readings.decimals)[:, 0] - low) / span

    def quantize_nodes(nodes: NDArray) -> ModelData:
        targets = _evaluate_extended(curve, nodes) * scales + data.y.mean(axis=0)
        return quantize_design(data, design, 2, readings, (nodes[:, None] * span + low, targets))

    knots = _merge_knots(x, y)[0]
    probes = np.interp(np.linspace(0, len(knots) - 1, 2003), np.arange(len(knots)), knots)
    expected = curve(probes) * scales + data.y.mean(axis=0)
    best, min_error = quantize_nodes(bounds), np.inf
    max_count = max(count_rows(best), 2)
    for node_count in sorted({min(count, max_count) for count in _NODE_COUNTS}):
        for grading in _GRADINGS:
            candidate = quantize_nodes(_place_nodes(knots, bounds, node_count, grading))
            actual = RegressionModel(candidate).predict(probes[:, None] * span + low)
            error = np.sqrt(np.square((actual.reshape(expected.shape) - expected) / scales).mean())
            if error < 0.9 * min_error:  # more nodes must be worth their RAM
                best, min_error = candidate, error
        if min_error <= tolerance:
            break
    return best, name


def _merge_knots(x: NDArray, y: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return ascending inputs, mean targets and row counts, merging equal or dense inputs."""
    keys, bins = np.unique(x.round(6), return_inverse=True)
    if len(keys) > _MAX_KNOTS:
        bins = bins * _MAX_KNOTS // len(keys)
    counts = np.bincount(bins)
    means = np.column_stack([np.bincount(bins, column) / counts for column in (x, *y.T)])
    return means[:, 0], means[:, 1:], counts


def _fit_smoothing_spline(bandwidth: float, x: NDArray, y: NDArray, counts: NDArray) -> Curve:
    return interpolate.make_smoothing_spline(x, y, counts / counts.sum(), lam=bandwidth**4)


def _cross_validate(
    data: RegressionSet, x: NDArray, y: NDArray, seed: int
) -> dict[tuple[str, Callable[..., Curve]], float]:
    """Return the held-out RMS error of each (name, fit function), linear interpolation first."""
    methods: list[tuple[str, Callable[..., Curve]]] = [
        ("linear interpolation", lambda x, y, _: interpolate.make_interp_spline(x, y, k=1)),
        ("monotone cubic spline", lambda x, y, _: interpolate.PchipInterpolator(x, y)),
        ("cubic spline", lambda x, y, _: interpolate.CubicSpline(x, y)),
    ]
    folds = []
    for train, test in make_dataset_folds(data.inputs, _FOLD_COUNT, seed):
        is_inside = (x[test] >= x[train].min(initial=1)) & (x[test] <= x[train].max(initial=0))
        if is_inside.any() and len((knots := _merge_knots(x[train], y[train]))[0]) > 1:
            folds.append((knots, test[is_inside]))
    if not folds:
        return {methods[0]: 0.0}
    if min(len(knots[0]) for knots, _ in folds) >= _MIN_SMOOTHED_KNOTS:
        methods += [("smoothing spline", partial(_fit_smoothing_spline, h)) for h in _BANDWIDTHS]
    errors = {}
    for name, fit in methods:
        residuals = np.vstack([fit(*knots)(x[test]) - y[test] for knots, test in folds])
        errors[name, fit] = float(np.sqrt(np.square(residuals).mean()))
    return errors


def _evaluate_extended(curve: Curve, x: NDArray) -> NDArray:
    """Evaluate `curve` from 0 to 1, and its tangents beyond."""
    inside, step = x.clip(0, 1), 1e-4
    directions = np.sign(x - inside)
    slopes = (curve(inside) - curve(inside - step * directions)) / step
    return curve(inside) + slopes * np.abs(x - inside)[:, None]


def _place_nodes(knots: NDArray, bounds: NDArray, count: int, grading: float) -> NDArray:
    """Return `count` inputs across `bounds`, denser where `knots` are if `grading` is below 1.

    The spacing changes gradually, so that a sample's two nearest nodes enclose it.
    """
    grid = np.linspace(bounds[0], bounds[1], 4096)
    gaps, midpoints = np.diff(knots), (knots[1:] + knots[:-1]) / 2
    spacings = (gaps + np.abs(grid[:, None] - midpoints) / 4).min(axis=1)
    positions = np.cumsum(1 / np.maximum(spacings / spacings.max(), grading))
    return np.interp(np.linspace(positions[0], positions[-1], count), positions, grid)


def _make_readings(X: NDArray) -> Readings:
    """Return readings that saturate where the curve ends, in a unit that is finer than a step."""
    decimals, span = units.choose_decimals(X), np.ptp(X)
    if decimals[0]:  # a column of integers keeps unit 1, and has fraction digits
        preferred = int(np.ceil(np.log10(_MIN_UNITS_PER_RANGE / span)))
        decimals = np.maximum(decimals, min(preferred, units.get_max_decimals(X[:, 0])))
    raw = units.to_raw(X, decimals)
    low, high = raw.min(axis=0).astype(np.int64), raw.max(axis=0).astype(np.int64)
    margin = np.ceil(_EXTENSION * (high - low)).astype(np.int64)
    bounds = np.stack([low - margin, high + margin]).clip(units.INT32_MIN, units.INT32_MAX)
    return Readings(raw, decimals, low, high, np.zeros(1, np.int64), bounds)
