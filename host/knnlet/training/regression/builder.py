"""Build a regression model from rows and options, and estimate its error."""

from dataclasses import dataclass, replace

import numpy as np

from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.model.model_data import ModelData
from knnlet.model.regression_model import RegressionModel
from knnlet.model.serialization import serialize_model
from knnlet.training.builder import build_indexed_model
from knnlet.training.imputation import FillStrategy, Imputer
from knnlet.training.options import DEFAULT_K, DEFAULT_SCALING, Options
from knnlet.training.quantization.tolerance import check_k
from knnlet.training.regression.curve import build_curve, is_curve
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.kernel_fit import sample_queries
from knnlet.training.regression.prototypes import compress_rows
from knnlet.training.regression.quantization import quantize_design
from knnlet.training.regression.selection import fit_transform, select_design, standardize_targets
from knnlet.training.splits import find_held_out_neighbors

_PADDING_BYTES = 9  # three sections grow with the rows, and each is padded to a word
_MEDIAN_MARGIN = 0.98  # another fill strategy must lower the error by 2%


@dataclass(frozen=True, eq=False)
class RegressionBuild:
    model: RegressionModel
    scaling: str  # for display
    storage: str  # what the model stores in place of the rows; "" if it stores them
    imputer: Imputer
    is_curve: bool


def build_regression_model(
    data: RegressionSet, options: Options, *, index: bool = True
) -> RegressionBuild:
    """Build a model of every row, of a curve's nodes, or of prototypes within the budget."""
    check_k(options.explicit_k or 1, len(data.y))
    is_present = ~np.isnan(data.X).all(axis=1)
    imputer = _select_imputer(data, options)
    data = replace(data, inputs=imputer.fill_dataset(data.inputs))
    budget = 2**31 if options.budget is None else options.budget

    def count_rows(model_data: ModelData) -> int:
        row_bytes = model_data.points.shape[1] * model_data.width + 1 + 2 * data.y.shape[1]
        free_bytes = budget - len(serialize_model(model_data)) - _PADDING_BYTES
        return len(model_data.points) + free_bytes // row_bytes

    storage = ""
    if has_curve := is_curve(data, options):
        if options.missing is None and np.ptp(data.X[is_present]):
            data = data.take(np.flatnonzero(is_present))  # a filled reading would bend the curve
        model_data, spline_name = build_curve(data, options, count_rows)
        scaling, storage = DEFAULT_SCALING, f"{len(model_data.points):,} nodes of a {spline_name}"
    else:
        design = select_design(data, options)
        model_data = quantize_design(data, design)
        if len(serialize_model(model_data)) > budget:
            if not options.tune:
                design = select_design(data, replace(options, tune=True))
            model_data, design = compress_rows(data, design, options, count_rows)
            storage = format_count(len(model_data.points), "prototype")
        scaling = design.scaling
    if (size := len(serialize_model(model_data))) > budget:
        raise InputError(
            f"a budget of {budget:,} bytes is too small for these columns. "
            f"Raise it to at least {size + _PADDING_BYTES:,}, or use fewer features."
        )
    if index:
        model_data = build_indexed_model(model_data, options.budget).data
    return RegressionBuild(RegressionModel(model_data), scaling, storage, imputer, has_curve)


def _select_imputer(data: RegressionSet, options: Options) -> Imputer:
    """Return `options.missing`, or the fill strategy with the least leave-one-out error."""
    if options.missing is not None:
        return Imputer(constant=options.missing, description=f"{options.missing:g}")
    if not data.inputs.allows_missing:
        return Imputer()
    y, queries = standardize_targets(data.y)[0], sample_queries(data.X, options.seed)

    def compute_error(imputer: Imputer) -> float:
        filled = replace(data, inputs=imputer.fill_dataset(data.inputs))
        transform = fit_transform(filled, options.scaling or DEFAULT_SCALING)
        points = transform.transform(filled.X, options.metric)
        neighbors = find_held_out_neighbors(data.inputs, points, queries, DEFAULT_K, options.metric)
        return float(np.square(y[neighbors[1]].mean(axis=1) - y[queries]).mean())

    median, *others = (
        Imputer(
            np.full(data.X.shape[1], strategy),
            description="a value below each column's range" if strategy else "each column's median",
        )
        for strategy in FillStrategy
    )
    best = min(others, key=compute_error)
    return best if compute_error(best) < _MEDIAN_MARGIN * compute_error(median) else median
