"""A model's properties as text fields and as JSON, shared by the commands that print a model."""

from typing import Any

from knnlet.cli.anomaly_output import describe_threshold
from knnlet.cli.output import print_message
from knnlet.messages import format_count, quote_text
from knnlet.model import Model
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.model.regression_model import RegressionModel
from knnlet.model.window import Window
from knnlet.targets import ESP32, PICO


def build_json_summary(model: Model) -> dict[str, Any]:
    """Return the object that `info --json` prints. Its keys are public."""
    return {
        "features": [
            {"name": name, "decimals": int(decimals)}
            for name, decimals in zip(model.feature_names, model.decimals, strict=True)
        ],
        "label": model.label_name,
        "labels": list(model.labels),
        "class_sizes": [int(size) for size in model.class_sizes],
        "rows": model.n_rows,
        "learned_rows": model.n_learned,
        "room": model.room,
        "k": model.k,
        "metric": model.metric,
        "weights": model.weights,
        "bytes": len(model.to_bytes()),
        "bytes_per_value": model.width,
        "ram_bytes": model.ram_bytes,
        "agreement": model.agreement,
        "checksum": f"{model.checksum:08x}",
        **({"window": _build_window_json(model, model.window)} if model.window else {}),
        **(_build_anomaly_json(model) if isinstance(model, AnomalyModel) else {}),
        **(_build_regression_json(model) if isinstance(model, RegressionModel) else {}),
    }


def _build_regression_json(model: RegressionModel) -> dict[str, Any]:
    targets = zip(model.target_names, model.target_decimals.tolist(), strict=True)
    return {
        "task": "regression",
        "labels": [],
        "class_sizes": [],
        "targets": [{"name": name, "decimals": decimals} for name, decimals in targets],
        "trend": model.task.trend is not None,
    }


def _build_anomaly_json(model: AnomalyModel) -> dict[str, Any]:
    return {
        "task": "anomaly",
        "weights": "uniform",  # the file's "distance" only makes the search find all k rows
        "threshold": model.threshold,
        "fixed_threshold": model.has_fixed_threshold,
        "false_alarm_rate": model.false_alarm_rate,
    }


def _build_window_json(model: Model, window: Window) -> dict[str, Any]:
    channels = zip(window.channel_names, window.decimals.tolist(), strict=True)
    return {
        "length": window.length,
        "hop": window.hop,
        "sample_rate": window.sample_rate,
        "channels": [{"name": name, "decimals": decimals} for name, decimals in channels],
        "events": window.idle_class is not None,
        "idle": None if window.idle_class is None else model.labels[window.idle_class],
    }


def _describe_window(model: Model, window: Window) -> list[tuple[str, object]]:
    text = f"{window.length:,} readings of {format_count(len(window.channel_names), 'channel')}"
    text += f", every {window.hop:,}"
    if rate := window.sample_rate:
        text += f"; {window.length / rate:.3g} s at {rate:,.{int(rate < 100)}f} Hz"
    if window.idle_class is None:
        return [("Window", text)]
    idle_label = quote_text(model.labels[window.idle_class])
    return [("Window", text), ("Events", f"each gesture is reported once, and {idle_label} never")]


def build_summary_fields(model: Model) -> list[tuple[str, object]]:
    """Return (name, value) pairs for the shape, vote rule, file size and RAM use of `model`."""
    shape = f"{format_count(model.n_rows, 'row')}, {format_count(model.n_features, 'feature')}"
    task_fields = [
        ("Model", f"{shape}, {len(model.class_sizes)} classes"),
        ("Vote", f"k={model.k}, {model.metric} distance, {model.weights} weights"),
    ]
    if isinstance(model, AnomalyModel):
        description = f"anomaly detection, {shape}, k={model.k}"
        task_fields = [("Model", description), ("Threshold", describe_threshold(model))]
    if isinstance(model, RegressionModel):
        rule = task_fields[1][1] + ", around a linear trend" * bool(model.task.trend)
        targets = format_count(len(model.target_names), "target")
        task_fields = [("Model", f"regression, {shape}, {targets}"), ("Mean", rule)]
    fields: list[tuple[str, object]] = [
        *(_describe_window(model, model.window) if model.window else []),
        *task_fields,
        ("Size", f"{len(model.to_bytes()):,} bytes, {format_count(model.width, 'byte')} per value"),
        ("RAM", f"about {model.ram_bytes:,} bytes on a board"),
    ]
    if model.n_learned:
        fields.append(("Learned", _describe_learned_rows(model)))
    if model.agreement is not None:
        fields.append(("Agreement", f"{model.agreement:.1%} with KNN in floating point"))
    return fields


def _describe_learned_rows(model: Model) -> str:
    numbers = model.learned_row_numbers
    span = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else numbers[0]
    room = f" (room for {model.room:,})" if model.room else ""
    return (
        f"{format_count(model.n_learned, 'row')}{room}, numbered {span}, "
        f"in about {model.learned_ram_bytes:,} more bytes of RAM"
    )


def warn_if_ram_exceeds_targets(model: Model) -> None:
    """Print a warning if `model.ram_bytes` exceeds the largest free block of a Pico or an ESP32."""
    exceeded_limits = [
        f"{description} (limit {target.max_block_bytes:,})"
        for target, description in ((PICO, "a Pico"), (ESP32, "an ESP32 without PSRAM"))
        if target.max_block_bytes is not None and model.ram_bytes > target.max_block_bytes
    ]
    if exceeded_limits:
        print_message(
            f"This model needs {model.ram_bytes:,} bytes of RAM, so it will not fit "
            f"{' or '.join(exceeded_limits)}. Export it with --budget 64KB or less."
        )
