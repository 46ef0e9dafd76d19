"""Single-class clusters of sketches, and the order in which the search visits them."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2

from knnlet.training.index.sketch import round_sketches
from knnlet_device.file_format import MAX_SKETCH_RADIUS, PLANE_DISTANCE_BIAS

_MAX_SCORE_ERROR = 3  # in the board's difference of two squared distances to centers


def compute_squared_distances(points: NDArray, other_points: NDArray) -> NDArray:
    """Return pairwise squared Euclidean distances, (len(points), len(other_points))."""
    norms = np.square(points).sum(axis=1)[:, None] + np.square(other_points).sum(axis=1)
    return norms - 2 * points @ other_points.T


@dataclass(frozen=True, eq=False)
class Clusters:
    """A partition of the rows, with the bounds that let the search skip a cluster.

    `separations` and `plane_distances` are indexed by (nearest cluster, other cluster).
    """

    assignments: NDArray  # each row's cluster index
    classes: NDArray  # each cluster's class index
    centers: NDArray  # (clusters, head coordinates)
    separations: NDArray  # upper bound on the distance between the two centers
    plane_distances: NDArray  # lower bound from their bisecting plane to the other cluster's rows

    @classmethod
    def fit(cls, heads: NDArray, row_classes: NDArray, cluster_size: float) -> Clusters:
        """Run per-class k-means on the sketch `heads`, for about `cluster_size` rows a cluster."""
        assignments = np.zeros(len(heads), np.int64)
        center_list: list[NDArray] = []
        for class_index in np.unique(row_classes):
            row_indices = np.flatnonzero(row_classes == class_index)
            groups = _run_kmeans(heads[row_indices], round(len(row_indices) / cluster_size))
            for group in np.unique(groups):
                member_indices = row_indices[groups == group]
                assignments[member_indices] = len(center_list)
                center_list.append(_compute_center(heads[member_indices]))
        centers = np.array(center_list)
        classes = np.zeros(len(centers), np.int64)
        classes[assignments] = row_classes
        plane_bounds = _compute_plane_bounds(heads, assignments, centers)
        return cls(assignments, classes, centers, *plane_bounds)

    def compute_row_order(self, heads: NDArray) -> NDArray:
        """Return row indices sorted by cluster, then by distance to its center.

        Central rows come first, as they are the most likely to be near a sample.
        """
        center_distances = np.square(heads - self.centers[self.assignments]).sum(axis=1)
        return np.lexsort((center_distances, self.assignments))

    def build_visit_orders(self) -> NDArray:
        """Return (clusters, clusters, 3) bytes: cluster index, separation, biased plane distance.

        Each order lists the nearest cluster, then the other classes' clusters, then those of its
        own class. Each group is sorted by plane distance.
        """
        groups = np.where(self.classes[:, None] == self.classes, 2, 1)
        np.fill_diagonal(groups, 0)
        orders = np.lexsort((self.plane_distances, groups))
        bounds = (
            np.take_along_axis(table, orders, axis=1)
            for table in (self.separations, self.plane_distances + PLANE_DISTANCE_BIAS)
        )
        return np.stack([orders, *bounds], axis=2).astype(np.uint8)


def _run_kmeans(points: NDArray, cluster_count: int) -> NDArray:
    """Return each point's cluster index, for at most `cluster_count` clusters."""
    distinct = np.unique(points, axis=0)
    if min(cluster_count, len(distinct)) <= 1:
        return np.zeros(len(points), np.int64)
    # k-means++ initialization, which also puts outliers in separate clusters.
    rng = np.random.default_rng(0)
    centers, min_distances = [], np.full(len(distinct), 1e9)
    for _ in range(min(cluster_count, len(distinct))):
        centers.append(distinct[rng.choice(len(distinct), p=min_distances / min_distances.sum())])
        min_distances = np.minimum(min_distances, np.square(distinct - centers[-1]).sum(axis=1))
    with warnings.catch_warnings(action="ignore"):  # the caller drops empty clusters
        return kmeans2(points, np.array(centers), minit="matrix")[1]


def _compute_center(heads: NDArray) -> NDArray:
    """Return the rounded mean of `heads`, or the first head if the mean is out of range."""
    center = round_sketches(heads.mean(axis=0))
    return center if np.linalg.norm(center) <= MAX_SKETCH_RADIUS else heads[0]


def _compute_plane_bounds(
    heads: NDArray, assignments: NDArray, centers: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the `separations` and `plane_distances` tables of `Clusters`."""
    # margins[nearest, other]: the minimum, over other's rows, of |row - nearest|² - |row - other|²
    margins = np.empty((len(centers), len(centers)))
    for other in range(len(centers)):
        distances = compute_squared_distances(heads[assignments == other], centers)
        margins[:, other] = (distances - distances[:, [other]]).min(axis=0) - _MAX_SCORE_ERROR
    separations = np.ceil(np.sqrt(compute_squared_distances(centers, centers)))
    separations = np.maximum(separations, np.ceil(-margins / (2 * PLANE_DISTANCE_BIAS))).clip(min=1)
    plane_distances = np.floor(margins / (2 * separations)).clip(max=255 - PLANE_DISTANCE_BIAS)
    return separations.astype(np.int64), plane_distances.astype(np.int64)
