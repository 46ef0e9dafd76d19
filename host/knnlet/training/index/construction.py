"""Selection and serialization of a model's search index."""

import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model import Model
from knnlet.model.model_data import Index, ModelData
from knnlet.model.serialization import pack_matrix, read_layout
from knnlet.targets import PICO, get_max_indexed_ram_bytes
from knnlet.training.index.clusters import Clusters
from knnlet.training.index.cost import Workload
from knnlet.training.index.duplicates import append_skipped_cluster, find_searchable_rows
from knnlet.training.index.sketch import (
    HEAD_LENGTH,
    SketchBound,
    Sketcher,
    compute_principal_axes,
    fit_manhattan_axes,
    pack_sketches,
)
from knnlet_device import file_format
from knnlet_device.memory_map import plan_memory

_SKETCH_LENGTHS = (2, 4, 6, 8, 12, 16)
_CLUSTER_SIZE_FACTORS = (0.25, 0.4, 0.65, 1.0, 1.6, 2.6)  # times the square root of the row count
_SIZE_EXPONENT = 0.5  # 2% more bytes must save 1% of the cycles
_FIRMWARE_BYTES = 8000  # added to the file size, so that growth of a small model costs little
_SMALL_FILE_BYTES = 3 * 1024  # without a projection, any index within this file size is preferred
# By default, a classifier takes at most a quarter more RAM than a brute-force search with int16
# rows, or little RAM in all.
_BRUTE_FORCE_ROW_BYTES = 10  # beside the values: a label, and an entry in the sorted distances
_MAX_RAM_RATIO = 1.25
_SMALL_RAM_BYTES = 10_000
# A loaded model's Python objects, beside its block
_OBJECT_BYTES, _OBJECT_BYTES_PER_CLASS, _OBJECT_BYTES_PER_FEATURE = 1900, 56, 8
_MAX_COMPUTED_NORM_TERMS = 20_000  # 3 ms of a Pico's start-up
_NORM_SETUP_TERMS = 8  # the cost of a row, beside its values


def add_index(model_data: ModelData, budget: float | None = None) -> ModelData:
    """Return `model_data` with its lowest-cost index, if any fits the limits on its size.

    `budget` limits the file's bytes, and replaces the default limit on the RAM.
    """
    row_count, class_count = len(model_data.points), len(model_data.class_names)
    if row_count > file_format.MAX_INDEXED_ROWS:
        return model_data
    unindexed = Model(model_data)
    unindexed_bytes = len(unindexed.to_bytes())
    max_index_bytes = _get_max_index_bytes(unindexed, budget)
    if max_index_bytes < row_count * file_format.RANK_SIZE:
        return model_data
    is_projected = model_data.encoder.projection is not None
    row_indices = np.arange(row_count)
    if class_count < file_format.MAX_CLUSTERS:  # the other rows take one cluster
        row_indices = find_searchable_rows(model_data.points, model_data.rule.k)
    searched = replace(
        model_data, points=model_data.points[row_indices], classes=model_data.classes[row_indices]
    )
    workload, has_skipped_rows = Workload(searched), len(row_indices) < row_count
    max_cluster_count = max(file_format.MAX_CLUSTERS - class_count - has_skipped_rows, 0.5)
    min_cluster_size = max(model_data.rule.k, len(row_indices) / max_cluster_count)
    cluster_sizes = sorted(
        {
            max(min_cluster_size, factor * np.sqrt(len(row_indices)))
            for factor in _CLUSTER_SIZE_FACTORS
        }
    )

    best_candidate, min_cost = None, (True, np.inf)
    for directions in _generate_directions(searched):
        sketcher = Sketcher.fit(searched, directions)
        bound = sketcher.compute_bound(model_data.rule.metric, workload.median_distance_bound)
        for cluster_size in cluster_sizes:
            clusters = Clusters.fit(sketcher.heads, searched.classes, cluster_size)
            shape = sketcher.axes.weights.shape
            cluster_count = len(clusters.centers) + has_skipped_rows
            index_bytes = estimate_index_bytes(shape, row_count, cluster_count)
            # Clusters use only the head, so a longer sketch is useless without row sketches.
            has_row_sketches = index_bytes <= max_index_bytes or shape[0] > HEAD_LENGTH
            if not has_row_sketches:
                index_bytes = estimate_index_bytes(shape, row_count, cluster_count, False)
            if index_bytes <= max_index_bytes:
                cycles = workload.estimate_cycles(sketcher, bound, clusters, has_row_sketches)
                file_bytes = unindexed_bytes + index_bytes
                size_penalty = (file_bytes + _FIRMWARE_BYTES) ** _SIZE_EXPONENT
                cost = file_bytes > _SMALL_FILE_BYTES and not is_projected, cycles * size_penalty
                if cost < min_cost:
                    best_candidate, min_cost = (sketcher, bound, clusters, has_row_sketches), cost
    if best_candidate is None:
        return model_data
    index = _pack_index(*best_candidate, workload.median_distance_bound, row_indices, row_count)
    # Stored norms take the RAM of computed ones, but a budget counts the file's bytes.
    has_norms = plan_memory(read_layout(unindexed.to_bytes())).norms > 0
    term_count = row_count * (model_data.points.shape[1] + _NORM_SETUP_TERMS)
    stores_norms = has_norms and budget in (None, np.inf) and term_count > _MAX_COMPUTED_NORM_TERMS
    return replace(model_data, index=replace(index, stores_norms=stores_norms))


def _get_max_index_bytes(unindexed: Model, budget: float | None) -> float:
    """Return the bytes that an index may add. It never makes a model too large for a Pico."""
    model_data, feature_count = unindexed.data, unindexed.n_features
    is_plain_classifier = not (
        model_data.encoder.projection or model_data.regression or model_data.anomaly
    )
    limits = [np.inf]
    if unindexed.ram_bytes <= (PICO.max_block_bytes or 0):
        limits.append(get_max_indexed_ram_bytes(feature_count) - unindexed.ram_bytes)
    if budget:
        limits.append(budget - len(unindexed.to_bytes()))
    elif is_plain_classifier and model_data.rule.metric == "euclidean":
        class_count = len(model_data.class_names)
        brute_force_bytes = unindexed.n_rows * (2 * feature_count + _BRUTE_FORCE_ROW_BYTES)
        object_bytes = (
            _OBJECT_BYTES
            + _OBJECT_BYTES_PER_CLASS * class_count
            + _OBJECT_BYTES_PER_FEATURE * feature_count
        )
        max_ram_bytes = max(_MAX_RAM_RATIO * brute_force_bytes, _SMALL_RAM_BYTES)
        limits.append(max_ram_bytes - object_bytes - unindexed.ram_bytes)
    return min(limits)


def _generate_directions(model_data: ModelData) -> Iterator[NDArray]:
    """Yield the candidate sketch axes, (axes, dimensions)."""
    directions = compute_principal_axes(model_data.points)
    for length in sorted({min(length, len(directions)) for length in _SKETCH_LENGTHS}):
        yield directions[:length]
        if model_data.rule.metric == "manhattan":
            yield fit_manhattan_axes(model_data.points, directions[:length])


def estimate_index_bytes(
    axes_shape: tuple[int, ...], row_count: int, cluster_count: int, has_row_sketches: bool = True
) -> int:
    """Return an upper bound on the bytes that the index adds to the file and to the board's RAM."""
    sketch_length, dimension_count = axes_shape
    sketch_size = file_format.get_sketch_size(sketch_length // 2)
    sketch_bytes = row_count * (sketch_size if has_row_sketches else file_format.RANK_SIZE)
    bytes_per_cluster = file_format.CLUSTER_SIZE + cluster_count * file_format.VISIT_STEP_SIZE
    axes_bytes = sketch_length * (dimension_count + 8)
    return sketch_bytes + cluster_count * bytes_per_cluster + axes_bytes + 64


def _pack_index(
    sketcher: Sketcher,
    bound: SketchBound,
    clusters: Clusters,
    has_row_sketches: bool,
    typical_distance: float,
    row_indices: NDArray,
    row_count: int,
) -> Index:
    """Serialize the index sections. `typical_distance` seeds the board's square root.

    `sketcher` and `clusters` cover the rows at `row_indices`, out of `row_count`.
    """
    row_counts = np.bincount(clusters.assignments)
    first_rows = np.cumsum(row_counts) - row_counts
    # The clusters visited before the majority test: the nearest, and those of other classes.
    early_visit_counts = 1 + (clusters.classes[:, None] != clusters.classes).sum(axis=1)
    centers = pack_sketches(clusters.centers, file_format.HEAD_WORDS)
    cluster_records = np.column_stack([centers, first_rows, row_counts, early_visit_counts])

    row_order = clusters.compute_row_order(sketcher.heads)
    heads_and_tails = np.hsplit(sketcher.sketches[row_order], [HEAD_LENGTH])
    sketch_records = np.hstack(
        [pack_sketches(block, block.shape[1] // 2) for block in heads_and_tails if block.size]
    )
    visit_orders, row_order = clusters.build_visit_orders(), row_indices[row_order]
    if skipped_count := row_count - len(row_indices):
        cluster_records, visit_orders = append_skipped_cluster(
            cluster_records, visit_orders, skipped_count
        )
        row_order = np.concatenate([row_order, np.setdiff1d(np.arange(row_count), row_indices)])
        padding = np.zeros((skipped_count, sketch_records.shape[1]), sketch_records.dtype)
        sketch_records = np.vstack([sketch_records, padding])
    sketch_records[:, 0] |= row_order.astype(np.uint32)
    typical_radius = int(np.clip(np.sqrt(bound.evaluate(np.array(typical_distance))), 1, 255))
    header = struct.pack(
        file_format.INDEX_HEADER_FORMAT,
        len(cluster_records),
        sketcher.sketches.shape[1] // 2,
        sketcher.shift,
        bound.shift,
        typical_radius,
        bound.gain,
        bound.slack,
        bound.pruning_limit,
    )
    sections = {
        file_format.INDEX: header,
        file_format.AXES: pack_matrix(sketcher.axes),
        file_format.CLUSTERS: cluster_records.astype("<u4").tobytes(),
        file_format.VISIT_ORDERS: visit_orders.tobytes(),
        file_format.SKETCHES: (
            sketch_records if has_row_sketches else row_order.astype("<u2")
        ).tobytes(),
    }
    return Index(row_order, sections)
