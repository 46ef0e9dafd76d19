"""Fixtures that modify model files and load them on the host and on a board."""

import struct
import zlib

import numpy as np
import pytest

from array_models import fit_model
from knnlet.board.install.bundle import write_bundle
from knnlet.model import Model
from knnlet.training.options import Options
from raw_repl import get_architecture, open_repl


@pytest.fixture(scope="session")
def valid_content():
    """Return the file of a small indexed model: 12 rows, 3 features, 2 classes and k=3."""
    X = np.random.default_rng(0).integers(0, 50, (12, 3))
    model = fit_model(X, np.arange(12) % 2, Options(k=3, metric="cosine"))
    assert model.data.index
    return model.to_bytes()


@pytest.fixture(scope="session")
def patch_bytes():
    """Return a function that overwrites bytes of a model file and recomputes its checksum."""

    def patch(content, offset, replacement):
        body = content[:offset] + replacement + content[offset + len(replacement) : -4]
        return body + struct.pack("<I", zlib.crc32(body))

    return patch


@pytest.fixture
def board_repl(valid_content, micropython, board, board_root):
    """Yield the REPL of a MicroPython board that has the firmware and `valid.knn`."""
    with open_repl(board) as repl:
        architecture = get_architecture(repl)
        model = Model.from_bytes(valid_content)
        write_bundle(model, "valid.knn", architecture, board_root, serve=False)
        repl.exec("import knnlet_device")
        yield repl
