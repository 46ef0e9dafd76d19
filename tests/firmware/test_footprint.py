"""RAM and the time bound, on the emulated Pico."""

from dataclasses import replace

import numpy as np

from array_models import fit_model
from knnlet.model import Model, load
from knnlet.model.time_bound import compute_max_predict_us
from knnlet.tables.datasets import load_table
from knnlet.training.options import Options
from tools.emulation.pico_timing import time_predictions


def test_load_frees_the_loader(pico_image, model_file):
    model = load(model_file("iris"))
    timing, _ = time_predictions(model, load_table("iris").X[::50])
    assert timing["total_ram"] - model.ram_bytes < 16_000  # the loader would exceed it


def test_time_bound_holds_if_every_row_enters_the_neighbor_list(pico_image):
    X = np.arange(200.0)[:, None].repeat(6, axis=1)
    data = fit_model(X, np.arange(len(X)) % 4, Options(k=15, weights="distance")).data
    unindexed = Model(replace(data, index=None))
    timing, _ = time_predictions(unindexed, X[-1:] + 0.5)
    assert 0.4 < timing["max_us"] / compute_max_predict_us(unindexed) <= 1
