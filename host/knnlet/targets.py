"""The supported chips: their native architecture, RAM limits and cycle costs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CycleCosts:
    """The CPU cycles of each operation in `predict`, used to rank candidate models by speed."""

    # Models with a search index
    indexed_call: int  # fixed overhead per sample
    indexed_column: int  # scaling one feature
    sketch_axis: int  # one sketch coordinate, excluding its dot product
    cluster_center: int  # scoring one center
    cluster_test: int  # the plane test for one entry of a visit order
    cluster_visit: int  # entering a cluster that passed the test
    head_test: int  # comparing one row's sketch head
    tail_test: int  # comparing one row's sketch tail
    distance_setup: int  # overhead per exact distance
    insertion: int  # inserting one row into the neighbor list
    # Prototype models without a search index
    projected_call: int  # fixed overhead per sample
    projected_column: int  # scaling one feature or projected dimension
    prototype_row: int  # overhead per prototype
    # All models
    product_term: int  # one term of a dot product
    manhattan_term: int  # one term of a Manhattan distance


@dataclass(frozen=True)
class Target:
    """A chip that `knnlet bundle --board NAME` compiles for."""

    name: str
    architecture: str  # mpy-cross's -march
    max_block_bytes: int | None = None  # largest free heap block with the firmware loaded, if known


PICO = Target("pico", "armv6m", max_block_bytes=170_000)
ESP32 = Target("esp32", "xtensawin", max_block_bytes=105_000)  # without PSRAM
TARGETS = {
    target.name: target
    for target in (
        PICO,
        Target("pico2", "armv7m"),
        ESP32,
        Target("esp32s3", "xtensawin"),
        Target("esp32c3", "rv32imc"),
    )
}

_PICO_LEARNING_RAM_BYTES = 168_000  # for a model's block and its learned rows, beside the server
_LEARNED_ROW_COUNT = 64
_MIN_INDEXED_RAM_BYTES = 150_000  # a wide model learns fewer rows rather than lose its index


def get_learned_row_bytes(feature_count: int, dimension_count: int) -> int:
    """Return a learned row's RAM on a board, without a codebook's input values."""
    # A row has int32 readings, an int16 point, a norm, a slot index and two class bytes.
    return 4 * feature_count + 2 * dimension_count + 8


def get_max_indexed_ram_bytes(feature_count: int) -> int:
    """Return the size past which a search index never grows a model, so that a Pico can learn."""
    learned_bytes = _LEARNED_ROW_COUNT * get_learned_row_bytes(feature_count, feature_count)
    return max(_PICO_LEARNING_RAM_BYTES - learned_bytes, _MIN_INDEXED_RAM_BYTES)


# Measured on the emulated Pico's Cortex-M0+. One model file serves every target.
PICO_CYCLES = CycleCosts(
    indexed_call=4500,
    indexed_column=150,
    sketch_axis=120,
    cluster_center=80,
    cluster_test=70,
    cluster_visit=500,
    head_test=70,
    tail_test=55,
    distance_setup=140,
    insertion=300,
    projected_call=6000,
    projected_column=175,
    prototype_row=170,
    product_term=11,
    manhattan_term=45,
)
