"""Build an anomaly model from normal rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.model.model_data import ModelData
from knnlet.model.serialization import check_arithmetic, serialize_model
from knnlet.model.tasks.anomaly import AnomalySettings
from knnlet.model.window import Window
from knnlet.training.anomaly.calibration import Calibration, calibrate_threshold
from knnlet.training.anomaly.quantizer import Quantizer, fit_gains
from knnlet.training.clustering import fit_centers
from knnlet.training.dataset import Dataset
from knnlet.training.labels import Labels
from knnlet.training.options import DEFAULT_FALSE_ALARM_RATE, Options
from knnlet.training.outliers import compute_medians, find_inlier_bounds
from knnlet_device.anomaly_format import FRACTION_BITS, MAX_SCORE, NORMAL_LABEL
from knnlet_device.file_format import get_sketch_size

MIN_ROW_COUNT = 10

_DEFAULT_K = 3
_MIN_DROPPED_OUTLIERS = 2  # rows; more are dropped only within the false-alarm rate
_MIN_INDEXED_CENTERS = 128  # beyond this, a budget is better spent on a search index
_INDEX_SKETCH_WORDS = 4
_SERIES_GAP = 4  # the dependent rows on each side of a learned row, in a time series


@dataclass(frozen=True, eq=False)
class AnomalyBuild:
    model_data: ModelData  # without a search index
    calibration: Calibration
    has_centers: bool  # whether k-means centers replace the rows
    notes: list[str]


def make_normal_labels(row_count: int) -> Labels:
    return Labels(np.zeros(row_count, np.int64), (NORMAL_LABEL,), None)


def make_normal_dataset(
    X: NDArray,
    feature_names: Sequence[str] | None = None,
    row_numbers: NDArray | None = None,
    label_name: str | None = None,
    groups: ArrayLike | None = None,
) -> Dataset:
    """Validate the normal rows `X`. See `Dataset.from_arrays`."""
    labels = make_normal_labels(len(X))
    return Dataset.from_arrays(X, labels, feature_names, row_numbers, label_name, groups=groups)


def build_anomaly_model(
    dataset: Dataset,
    options: Options,
    has_explicit_groups: bool = False,
    window: Window | None = None,
    min_scales: NDArray | int = 0,
) -> AnomalyBuild:
    """Build a model of `dataset`, whose columns are the features of `window` if there is one."""
    rate, k = options.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE, options.explicit_k or _DEFAULT_K
    dataset, notes = _select_rows(_fill_missing(dataset, options.missing), rate)
    if len(dataset.X) < (min_count := max(MIN_ROW_COUNT, 2 * k)):
        raise InputError(
            f"a threshold needs at least {min_count} distinct normal samples, but there are "
            f"{len(dataset.X)}. Record more; {1 / rate:,.0f} measure this false-alarm rate."
        )
    gains = fit_gains(dataset, options.scaling, min_scales)
    quantizer = Quantizer.fit(dataset.X, gains, k)

    def quantize_rows(rows: Dataset, quantizer: Quantizer) -> ModelData:
        model_data = quantizer.quantize_rows(rows)
        metadata = model_data.metadata | {"false_alarm_rate": rate}
        if options.normal:
            metadata["normal"] = "\n".join(options.normal)
        return _add_window(replace(model_data, metadata=metadata), window)

    def fit_fold(rows: Dataset) -> AnomalyModel:
        fold_quantizer = replace(quantizer, gains=fit_gains(rows, options.scaling, min_scales))
        fold_data = quantize_rows(rows, fold_quantizer)
        return AnomalyModel(_compress_rows(fold_data, row_limit, options.seed))

    model_data = quantize_rows(dataset, quantizer)
    row_limit = _find_row_limit(model_data, options.budget)
    calibration = calibrate_threshold(dataset, fit_fold, rate, options.seed, has_explicit_groups)
    if np.isnan(calibration.threshold):
        raise InputError(
            "the recording is too short to hold out windows that overlap no training window. "
            "Record for longer, or use a shorter window."
        )
    is_stored = ~(calibration.scores > calibration.threshold)  # an anomaly must not become normal
    trimmed = replace(
        model_data,
        points=model_data.points[is_stored],
        classes=model_data.classes[is_stored],
        row_numbers=model_data.row_numbers[is_stored],
    )
    if row_limit or _find_row_limit(trimmed, options.budget) is None:  # a skipped row has a size
        model_data = _compress_rows(trimmed, row_limit, options.seed)
    if window:
        gap = (window.length - 1) // window.hop
    else:
        gap = 0 if dataset.groups is None else _SERIES_GAP
    # A sample can round to the next step of every column.
    threshold = max(calibration.threshold / model_data.metadata["step"], 2 * np.sqrt(len(gains)))
    tail_steps = max(np.log(1 / (4 * rate)) / np.log(4), 0)
    settings = AnomalySettings(
        min(int(np.ceil(threshold)), MAX_SCORE), 0, round(tail_steps * (1 << FRACTION_BITS)), gap
    )
    model_data = replace(model_data, anomaly=settings)
    check_arithmetic(model_data)
    return AnomalyBuild(model_data, calibration, row_limit is not None, notes + calibration.notes)


def _fill_missing(dataset: Dataset, missing: float | None) -> Dataset:
    if missing is not None:
        return dataset.fill_missing(np.full(dataset.X.shape[1], missing))
    return dataset.fill_missing(compute_medians(dataset.X) if dataset.allows_missing else None)


def _select_rows(dataset: Dataset, rate: float) -> tuple[Dataset, list[str]]:
    """Drop copies, which would leak into each other's folds, and rare gross outliers."""
    if dataset.originals is not None:
        dataset = dataset.take(np.flatnonzero(dataset.originals == np.arange(len(dataset.X))))
    X = dataset.X
    if (bounds := find_inlier_bounds(X, dataset.labels.class_indices)) is None:
        return dataset, []
    is_outlier = np.not_equal(X, X.clip(*bounds)).any(axis=1)
    count, first = int(is_outlier.sum()), dataset.row_numbers[is_outlier.argmax()]
    rows = f"{format_count(count, 'sample')} with a gross outlier, first number {first} (from 0)"
    if count > max(rate * len(X), _MIN_DROPPED_OUTLIERS):
        return dataset, [f"Kept {rows}. So many count as normal; remove any that are faults."]
    return dataset.take(np.flatnonzero(~is_outlier)), [f"Left out {rows}. Such are anomalies."]


def _add_window(model_data: ModelData, window: Window | None) -> ModelData:
    if window is None:
        return model_data
    return replace(
        model_data,
        feature_names=window.feature_names,
        stored_fraction_digits=np.zeros(len(window.selection), np.int64),
        window=window,
    )


def _find_row_limit(model_data: ModelData, budget: int | None) -> int | None:
    """Return how many centers `budget` bytes hold, or None if they hold every row."""
    if budget is None or len(serialize_model(model_data)) <= budget:
        return None
    row_count, k = len(model_data.points), model_data.rule.k
    row_bytes = model_data.points.shape[1] * model_data.width + 1
    numbered = replace(model_data, row_numbers=np.arange(row_count))
    fixed_bytes = len(serialize_model(numbered)) - row_count * row_bytes + 6  # with any padding
    if (limit := (budget - fixed_bytes) // row_bytes) < k:
        raise InputError(
            f"a budget of {budget:,} bytes cannot hold this anomaly model. "
            f"Raise it to at least {fixed_bytes + k * row_bytes:,}, or use fewer columns."
        )
    # A quarter of the space is for the index's clusters.
    indexed_limit = (
        3 * (budget - fixed_bytes) // 4 // (row_bytes + get_sketch_size(_INDEX_SKETCH_WORDS))
    )
    return min(limit, max(indexed_limit, _MIN_INDEXED_CENTERS, k))


def _compress_rows(model_data: ModelData, row_limit: int | None, seed: int) -> ModelData:
    """Return `model_data` with at most `row_limit` k-means centers in place of its rows."""
    if row_limit is None:
        return model_data
    points = model_data.points
    if len(points) > row_limit:
        centers = fit_centers(points.astype(np.float64), row_limit, np.random.default_rng(seed))
        points = np.rint(centers).astype(np.int32)
    numbers = np.arange(len(points))
    return replace(model_data, points=points, classes=0 * numbers, row_numbers=numbers)
