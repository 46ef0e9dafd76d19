"""Quantization at the smallest value width that agrees with floating-point KNN."""

from dataclasses import replace
from typing import Any

import numpy as np

from knnlet.errors import InputError
from knnlet.model.model_data import ModelData
from knnlet.model.serialization import check_arithmetic
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.codebook import CodebookShape, add_codebook
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import FeatureTransform
from knnlet.training.quantization.agreement import FloatReference
from knnlet.training.quantization.constant_columns import enable_constant_columns
from knnlet.training.quantization.fractions import compute_fraction_agreement
from knnlet.training.quantization.quantizer import Readings, quantize_rows
from knnlet.training.rejection import add_rejection_threshold

_TARGET_AGREEMENT = 0.995  # required for one byte per value
_MIN_AGREEMENT = 0.99
_OUTLIER_FRACTIONS = (0.002, 0.005, 0.01, 0.02, 0.05)


def quantize_to_tolerance(
    dataset: Dataset,
    transform: FeatureTransform,
    rule: VoteRule,
    unknown: bool | float = False,
    readings: Readings | None = None,
    strict: bool = True,
    has_real_rows: bool = True,
) -> ModelData:
    """Return the model data with the smallest value width that agrees with float KNN.

    `unknown` adds a rejection threshold. `readings` overrides the fixed-point form of `dataset.X`.
    Agreement below 99% raises `InputError`, unless `strict` is false. `has_real_rows` is false if
    the rows were recovered from their projection, and so cannot fit a codebook.
    """
    check_k(rule.k, len(dataset.X))
    readings = readings or Readings.from_arrays(dataset.X)
    float_points = transform.transform(dataset.X, rule.metric)
    reference = FloatReference(float_points, dataset.labels.class_indices, rule, dataset)
    model_data = quantize_model(dataset, transform, rule, 1, readings)
    agreement = reference.compute_agreement(model_data.points)
    mean_agreement = reference.compute_mean_agreement(model_data.metadata["step"])
    if (
        min(agreement, mean_agreement) < _TARGET_AGREEMENT
        or compute_fraction_agreement(model_data, dataset.X, transform) < _TARGET_AGREEMENT
    ):
        model_data = quantize_model(dataset, transform, rule, 2, readings)
        agreement = reference.compute_agreement(model_data.points)
    if agreement < _MIN_AGREEMENT:
        # Fallback: let outliers saturate, so that the other rows get smaller steps.
        for outlier_fraction in _OUTLIER_FRACTIONS:
            clipped = quantize_model(dataset, transform, rule, 2, readings, outlier_fraction)
            if (clipped_agreement := reference.compute_agreement(clipped.points)) > agreement:
                model_data, agreement = clipped, clipped_agreement
            if agreement >= _TARGET_AGREEMENT:
                break
    if strict and agreement < _MIN_AGREEMENT:
        hint = "Take the logarithm of heavy-tailed columns, or use another scaling."
        if transform.matrix is not None:
            hint = "Use more components or fewer rows, or pass X to from_sklearn."
        raise InputError(
            f"fixed-point agreement with float KNN is {np.floor(agreement * 1000) / 10}%, "
            f"below the minimum of {_MIN_AGREEMENT:.0%}. {hint}"
        )
    metadata = model_data.metadata | {"agreement": round(float(agreement), 4)}
    model_data = replace(model_data, metadata=metadata)
    if model_data.encoder.projection and has_real_rows:
        scalers = enable_constant_columns(model_data.encoder.scalers, dataset.X, readings.decimals)
        model_data = replace(model_data, encoder=replace(model_data.encoder, scalers=scalers))
        model_data = add_codebook(model_data, dataset, CodebookShape.choose(dataset), False)
    if unknown:
        model_data = add_rejection_threshold(model_data, dataset, rate=unknown)
    return model_data


def check_k(k: int, row_count: int) -> None:
    """Raise `InputError` if `k` exceeds `row_count`."""
    if k > row_count:
        raise InputError(f"k is {k}, but there are only {row_count} rows. Lower k.")


def build_metadata(dataset: Dataset, step: float) -> dict[str, Any]:
    """Return the model file's host-only fields. `step` is as in `QuantizedRows`."""
    metadata = {
        "step": float(f"{step:.6g}"),
        "label_name": dataset.label_name,
        "label_type": dataset.labels.dtype_name,
    }
    return {key: value for key, value in metadata.items() if value is not None}


def quantize_model(
    dataset: Dataset,
    transform: FeatureTransform,
    rule: VoteRule,
    width: int,
    readings: Readings,
    outlier_fraction: float = 0,
) -> ModelData:
    """Return the model data at `width` bytes per value, without measuring its agreement."""
    quantized = quantize_rows(transform, readings, rule.metric, width, outlier_fraction)
    model_data = ModelData(
        feature_names=dataset.feature_names,
        decimals=readings.decimals,
        encoder=quantized.encoder,
        rule=rule,
        class_names=dataset.labels.names,
        points=quantized.points,
        classes=dataset.labels.class_indices,
        row_numbers=dataset.row_numbers,
        width=width,
        origin=quantized.origin,
        metadata=build_metadata(dataset, quantized.step),
        fill_values=dataset.fill_values,
    )
    check_arithmetic(model_data)
    return model_data
