"""Cluster centers of a projected model's training rows, in the space before the projection.

A projection hides differences that rejection and learned rows depend on. The codebook restores
them as a penalty, added to a row's projected distance. A learned row's penalty grows with its input
distance to the sample. The exported rows have no inputs, and share one penalty: that of the
distance to the nearest training row, as estimated from the centers.
"""

import struct
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import EncodedRows
from knnlet.model.reference import iterate_distance_blocks
from knnlet_device.file_format import CODEBOOK_HEADER_FORMAT, MAX_DISTANCE, require

COLUMN_DTYPE = np.dtype([("gain", "<u2"), ("offset", "<u2")])
COLUMN_GAIN_BITS = 16
INPUT_ORIGIN, INPUT_STEP_COUNT = 256, 255  # the training range of an input value
MAX_PENALTY = 2**30 - 1
BIAS_ZERO = 2**28  # a stored bias has 29 bits, and this added

_MAX_INPUT = 767  # leaves one training range of headroom per side
_HEADER_SIZE = struct.calcsize(CODEBOOK_HEADER_FORMAT)


@dataclass(frozen=True, eq=False)
class Codebook:
    columns: NDArray  # one COLUMN_DTYPE record per feature, or one for all
    codes: NDArray  # (centers, features) unsigned integers of `code_bits` bits
    code_bits: int  # 4 or 8
    biases: NDArray  # (centers,) added to the squared distance to each center
    gain: int = 1  # a penalty is the squared input distance * gain >> shift
    shift: int = 0
    penalty_threshold: int = MAX_PENALTY  # rejection applies if every row's penalty is above it

    @property
    def centers(self) -> NDArray:
        """The centers as input values, (centers, features)."""
        return INPUT_ORIGIN + self.codes * (INPUT_STEP_COUNT // (2**self.code_bits - 1))

    def convert_inputs(self, scaled: NDArray) -> NDArray:
        """Return the input values, (samples, features), for the output of the model's scalers."""
        values = scaled.astype(np.int64) * self.columns["gain"] >> COLUMN_GAIN_BITS
        return np.clip(values + INPUT_ORIGIN - self.columns["offset"], 0, _MAX_INPUT)

    def estimate_distances(self, inputs: NDArray) -> NDArray:
        """Return each sample's estimated squared input distance to the training rows."""
        distances = _compute_distances(inputs, self.centers, "euclidean")
        return np.maximum((distances + self.biases).min(axis=1), 0)

    def compute_penalties(self, input_distances: NDArray) -> NDArray:
        """Convert squared `input_distances` to the unit of the projected distances."""
        return np.minimum(input_distances, MAX_PENALTY // self.gain) * self.gain >> self.shift

    def with_slope(self, slope: float) -> Codebook:
        """Return this codebook with a penalty of about `slope` per unit of input distance."""
        shift = int(np.clip(3 - np.floor(np.log2(slope)), 0, 30))  # gives `gain` four bits
        return replace(self, gain=int(np.clip(slope * 2**shift, 1, MAX_PENALTY)), shift=shift)

    def to_bytes(self) -> bytes:
        """Return the content of the codebook's section."""
        codes = self.codes.astype(np.uint8)
        if self.code_bits == 4:
            codes = np.pad(codes, [(0, 0), (0, codes.shape[1] % 2)])
            codes = codes[:, ::2] | codes[:, 1::2] << 4
        shape = len(codes), len(self.columns), self.code_bits
        header = struct.pack(
            CODEBOOK_HEADER_FORMAT, self.gain, *shape, self.shift, self.penalty_threshold
        )
        biases = (self.biases + BIAS_ZERO).astype("<u4")
        return header + self.columns.tobytes() + biases.tobytes() + codes.tobytes()

    @classmethod
    def from_bytes(cls, content: memoryview, feature_count: int) -> Codebook:
        """Return the codebook in the section `content`, which `Layout` has validated."""
        gain, center_count, column_count, code_bits, shift, threshold = struct.unpack_from(
            CODEBOOK_HEADER_FORMAT, content
        )
        columns = np.frombuffer(content, COLUMN_DTYPE, column_count, _HEADER_SIZE)
        biases = np.frombuffer(content, "<u4", center_count, _HEADER_SIZE + columns.nbytes)
        require(biases.max() < 2 * BIAS_ZERO, "invalid codebook bias")
        codes = np.frombuffer(content[_HEADER_SIZE + columns.nbytes + biases.nbytes :], np.uint8)
        if code_bits == 4:
            codes = np.column_stack([codes & 15, codes >> 4])
        codes = codes.reshape(center_count, -1)[:, :feature_count].astype(np.int64)
        signed_biases = biases.astype(np.int64) - BIAS_ZERO
        return cls(columns, codes, code_bits, signed_biases, gain, shift, threshold)


def merge_learned_rows(
    codebook: Codebook,
    samples: EncodedRows,
    neighbors: tuple[NDArray, NDArray],
    learned: EncodedRows,
    first_learned_index: int,
    metric: str,
) -> tuple[NDArray, NDArray, NDArray]:
    """Rank the exported `neighbors`, (distances, row indices), and `learned` with their penalties.

    Return the k nearest rows' distances and indices, and each sample's smallest penalty, which is
    left out of its distances.
    """
    distances, row_indices = neighbors
    k, inputs = distances.shape[1], codebook.convert_inputs(samples.scaled)
    input_distances = np.repeat(codebook.estimate_distances(inputs)[:, None], k, axis=1)
    if learned_count := len(learned.points):
        learned_inputs = codebook.convert_inputs(learned.scaled)
        input_distances = np.hstack(
            [input_distances, _compute_distances(inputs, learned_inputs, "euclidean")]
        )
        distances = np.hstack(
            [distances, _compute_distances(samples.points, learned.points, metric)]
        )
        learned_indices = first_learned_index + np.arange(learned_count)
        row_indices = np.hstack([row_indices, np.tile(learned_indices, (len(inputs), 1))])
    penalties = codebook.compute_penalties(input_distances)
    min_penalties = penalties.min(axis=1)
    distances = distances + penalties - min_penalties[:, None]
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    distances = np.minimum(np.take_along_axis(distances, order, axis=1), MAX_DISTANCE)
    return distances, np.take_along_axis(row_indices, order, axis=1), min_penalties


def _compute_distances(points: NDArray, rows: NDArray, metric: str) -> NDArray:
    """Return the integer distances, (points, rows)."""
    blocks = iterate_distance_blocks(points, rows, metric)
    return np.concatenate([np.empty((0, len(rows))), *blocks]).astype(np.int64)
