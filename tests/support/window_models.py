"""Window models for tests: random ones that use every feature, and trained ones."""

import functools
from dataclasses import replace

import numpy as np

from array_models import fit_model
from knnlet.model import Model, units
from knnlet.model.window_probes import generate_probe_stream
from knnlet.tables.motion import generate_motion
from knnlet.training.options import Options
from knnlet.training.windows.builder import build_window_model
from knnlet.training.windows.design import design_window


def generate_window_model(seed, length, channel_count):
    """Return a model with a random hop, units and ranges, whose features are all candidates."""
    rng = np.random.default_rng(seed)
    is_events = bool(seed % 2)
    hop = int(rng.integers(1, length // (4 if is_events else 1) + 1))
    scales = 10.0 ** rng.integers(-2, 7, channel_count)
    readings = rng.normal(rng.choice([0, 20], channel_count), 1, (50, channel_count)) * scales
    readings = readings.round() if seed % 3 == 0 else readings
    names = tuple(f"c{index}" for index in range(channel_count))
    window = design_window(readings, names, Options(window=length, hop=hop), None)
    window = replace(window, idle_class=0 if is_events else None)
    raw = np.stack([generate_probe_stream(window, length, index) for index in range(14)])
    features = window.compute_features(raw)[0]
    model = fit_model(features, np.arange(len(raw)) % 3, Options(k=1, unknown=seed % 4 == 1))
    whole_features = np.zeros(model.n_features, np.int64)
    return Model(
        replace(
            model.data,
            feature_names=window.feature_names,
            stored_fraction_digits=whole_features,
            window=window,
        )
    )


@functools.cache
def _export_motion_model(**options):
    table = generate_motion(has_pauses=options.get("events", False))
    return build_window_model(table, Options(window=128, **options)).model.to_bytes()


def get_motion_model(**options):
    """Return a new copy of the model of the generated motion, with `options`."""
    return Model.from_bytes(_export_motion_model(**options))


def get_recording(table, label, index=0):
    """Return the readings of the class `label`'s recording at `index`."""
    return table.X[table.recordings == np.unique(table.recordings[table.y == label])[index]]


def to_raw_readings(model, readings):
    return units.to_raw(readings, model.input_decimals)
