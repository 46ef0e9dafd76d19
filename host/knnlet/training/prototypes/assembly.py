"""Training and quantization of a prototype model for one configuration."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from knnlet.model import Model
from knnlet.model.encoder import Encoder, Matrix
from knnlet.model.serialization import check_arithmetic
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.codebook import CodebookShape, add_codebook
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.prototypes.configs import PrototypeConfig, build_prototype_data
from knnlet.training.prototypes.inputs import ScaledInputs, fit_whitening
from knnlet.training.prototypes.optimizer import (
    PrototypeParameters,
    compute_prototype_grid,
    optimize_parameters,
    quantize_weights,
)
from knnlet.training.quantization.scalers import (
    MAX_HEADROOM,
    ROUNDING_MARGIN,
    ColumnRanges,
    get_effective_gains,
    make_scalers,
)
from knnlet.training.rejection import add_rejection_threshold
from knnlet_device.file_format import MAX_DISTANCE


def fit_prototype_model(
    dataset: Dataset, config: PrototypeConfig, options: Options, step_count: int
) -> Model:
    """Return a model of `config`, trained for `step_count` steps.

    It has no search index. `complete_prototype_model` adds the codebook and rejection threshold.
    """
    classes = dataset.labels.class_indices
    with threadpool_limits(1):  # the float summation order must not depend on the core count
        inputs = ScaledInputs.fit(dataset.X, config.scaling)
        if config.shrinkage is None:
            parameters = optimize_parameters(inputs.rows, classes, config, options, step_count)
        else:
            whitening = fit_whitening(inputs.rows, classes, config.shrinkage)
            rows = inputs.rows @ whitening
            parameters = optimize_parameters(rows, classes, config, options, step_count)
            parameters = replace(parameters, weights=whitening @ parameters.weights)
        encoder, points = _quantize_parameters(inputs, parameters)
    model_data = build_prototype_data(dataset, inputs.decimals, encoder, points, parameters.classes)
    model_data = replace(model_data, rule=VoteRule(config.k, "euclidean", options.weights))
    check_arithmetic(model_data)
    return Model(model_data)


def complete_prototype_model(
    model: Model, dataset: Dataset, shape: CodebookShape, unknown: bool | float
) -> Model:
    """Return `model` with a codebook of its training `dataset`, and a threshold if `unknown`."""
    model_data = add_codebook(model.data, dataset, shape, has_prototypes=True)
    if unknown:
        model_data = add_rejection_threshold(model_data, dataset, has_prototypes=True, rate=unknown)
    return Model(model_data)


def _quantize_parameters(
    inputs: ScaledInputs, parameters: PrototypeParameters
) -> tuple[Encoder, NDArray]:
    """Return the encoder and the integer prototypes, (prototypes, dimensions).

    The projection's output is 0 at the origin of the prototype grid.
    """
    integer_weights, weight_step = quantize_weights(parameters.weights)
    grid_origin, grid_step = compute_prototype_grid(parameters.prototypes)
    unit = weight_step / (2 * inputs.rms_norm)  # one output step; the matrix doubles its input
    weights = np.zeros((integer_weights.shape[1], len(inputs.varying_mask)), np.int64)
    weights[:, inputs.varying_mask] = integer_weights.T
    bias = -weights @ (2 * inputs.center + 1) - np.rint(grid_origin / unit).astype(np.int64)

    projected_rows = inputs.rows @ (integer_weights * weight_step)
    outputs = np.vstack([projected_rows, parameters.prototypes]) - grid_origin
    low, high = int(np.floor(outputs.min() / unit)), int(np.ceil(outputs.max() / unit)) + 1
    ranges, span = ColumnRanges(np.array([low]), np.array([high])), high - low
    # Rows far outside the prototype grid also need headroom, which can increase the step size.
    max_step_count = np.sqrt(MAX_DISTANCE / len(weights)) - ROUNDING_MARGIN
    grid_step = max(grid_step, 3 * span * unit / max_step_count)
    gain = np.array([unit / grid_step])
    headroom = int(np.clip((max_step_count / (span * gain[0]) - 1) // 2, 1, MAX_HEADROOM))
    effective_gain = get_effective_gains(make_scalers(ranges, gain, max_step_count, 0))
    origin = int((span * headroom - low) * gain[0]) + ROUNDING_MARGIN // 2
    rescalers = make_scalers(ranges, gain, origin + low * effective_gain, headroom)

    points = np.rint((parameters.prototypes - grid_origin) / grid_step).astype(np.int32) + origin
    return Encoder(inputs.scalers, Matrix(weights, bias, 1), False, rescalers), points
