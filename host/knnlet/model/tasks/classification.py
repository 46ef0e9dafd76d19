"""Classification by neighbor vote: in integers as on the board, or in floats for comparison."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import compute_bit_length, isqrt
from knnlet.model.label_types import append_unknown_label, parse_labels
from knnlet.model.tasks import SearchResult, Task
from knnlet_device.file_format import MAX_DISTANCE, SHARE_TOTAL

_VOTE_FRACTION_BITS = 15  # the nearest neighbor's distance-weighted vote is 1 << 15
_BALANCE_FRACTION_BITS = 24

type Mask = NDArray | bool


@dataclass(frozen=True, eq=False)
class Predictions(SearchResult):
    """A classifier's outputs, which the board must reproduce bit for bit."""

    label: NDArray  # (samples,) indices into Model.labels
    classes: NDArray  # (samples, k) the neighbors' class indices
    scores: NDArray  # (samples, classes) vote totals
    voter_mask: NDArray  # (samples, k) the neighbors that `scores` counts

    @property
    def outputs(self) -> NDArray:
        return self.label

    @cached_property
    def shares(self) -> NDArray:
        """Each class's share of the vote, (samples, classes), out of `SHARE_TOTAL`."""
        return self.scores * SHARE_TOTAL // self.scores.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class VoteRule:
    """`distances` and `classes` are (samples, k), nearest first; `scores` is (samples, classes).

    `voter_mask`, (samples, k), selects the neighbors that count; by default, all.
    """

    k: int = 5
    metric: str = "euclidean"
    weights: str = "uniform"
    lowest_class_wins_ties: bool = False  # scikit-learn's tie-breaking rule

    def compute_votes(self, distances: NDArray) -> NDArray:
        """Return each neighbor's vote, (samples, k), before class balancing."""
        if self.weights != "distance":
            return np.ones(distances.shape, np.int64)
        # Rows at distance zero share the vote equally, and the others get none.
        min_distances, is_zero = distances[:, :1], distances == 0
        divisors = np.where(is_zero, 1, distances)
        if distances.dtype.kind == "f":
            ratios = np.where(is_zero, 1, min_distances / divisors)
            return np.sqrt(ratios) if self.metric == "euclidean" else ratios
        headroom_bits = 31 - compute_bit_length(divisors)
        divisors = divisors << headroom_bits >> _VOTE_FRACTION_BITS
        ratios = (min_distances << headroom_bits) // divisors
        ratios = np.where(is_zero, 1 << _VOTE_FRACTION_BITS, ratios)
        return isqrt(ratios << _VOTE_FRACTION_BITS) if self.metric == "euclidean" else ratios

    def compute_scores(
        self, distances: NDArray, classes: NDArray, class_sizes: NDArray, voter_mask: Mask = True
    ) -> NDArray:
        """Return each class's vote total. `class_sizes` holds the row count of each class."""
        votes = self.compute_votes(distances) * voter_mask
        scores = _sum_by_class(votes, classes, len(class_sizes))
        if self.weights == "balanced":
            return (scores << _BALANCE_FRACTION_BITS) // np.maximum(class_sizes, 1)
        return scores

    def sum_distances(self, distances: NDArray, classes: NDArray, class_count: int) -> NDArray:
        """Return each class's sum of unsquared distances, which breaks a tied vote."""
        if self.metric != "manhattan":
            distances = np.sqrt(distances) if distances.dtype.kind == "f" else isqrt(distances)
        return _sum_by_class(distances, classes, class_count)

    def select_winners(self, scores: NDArray, distances: NDArray, classes: NDArray) -> NDArray:
        """Return the index of each sample's highest-scoring class, after tie-breaking."""
        winners = scores.argmax(axis=1)
        has_max_score = scores == scores.max(axis=1, keepdims=True)
        is_tied = has_max_score.sum(axis=1) > 1
        if not self.lowest_class_wins_ties:
            sums = self.sum_distances(distances[is_tied], classes[is_tied], scores.shape[1])
            winners[is_tied] = np.where(has_max_score[is_tied], sums, np.inf).argmin(axis=1)
        return winners

    def predict_classes(
        self, distances: NDArray, classes: NDArray, class_sizes: NDArray
    ) -> NDArray:
        """Return the index of each sample's winning class."""
        scores = self.compute_scores(distances, classes, class_sizes)
        return self.select_winners(scores, distances, classes)


@dataclass(frozen=True, eq=False)
class Classification(Task[Predictions]):
    """Predict the class that wins the vote, or "unknown" beyond `rejection_threshold`."""

    rule: VoteRule
    class_names: tuple[str, ...]
    row_classes: NDArray  # (rows,) the class index of each stored row
    rejection_threshold: int  # the maximum distance of a voting row; MAX_DISTANCE for none
    label_type: str | None  # the numpy dtype of the training labels; None for strings
    penalty_threshold: int = MAX_DISTANCE  # see `Codebook`

    def aggregate_neighbors(self, neighbors: SearchResult) -> Predictions:
        """Return the vote among the `neighbors` that are within the rejection threshold.

        If none is, the label is the class count, and the scores count every neighbor.
        """
        distances, classes = neighbors.distances, self.row_classes[neighbors.row_indices]
        total_distances = np.minimum(distances + neighbors.penalties[:, None], MAX_DISTANCE)
        is_near = total_distances <= self.rejection_threshold
        if self.rejection_threshold < MAX_DISTANCE:
            is_near[neighbors.penalties > self.penalty_threshold] = False
        voter_mask = is_near | ~is_near[:, :1]
        scores = self.rule.compute_scores(distances, classes, self._class_sizes, voter_mask)
        label = self.rule.select_winners(scores, distances * voter_mask, classes)
        label[~is_near[:, 0]] = len(self.class_names)
        return Predictions(
            **vars(neighbors), label=label, classes=classes, scores=scores, voter_mask=voter_mask
        )

    def decode_outputs(self, outputs: NDArray) -> NDArray:
        """Return the label for each label index, with the type that it had in training."""
        return self._typed_labels[outputs]

    def score_predictions(
        self, predictions: Predictions, y_true: NDArray, sample_weight: NDArray | None = None
    ) -> float:
        """Return the accuracy against the class indices `y_true`. A rejection is an error."""
        return float(np.average(predictions.label == y_true, weights=sample_weight))

    @cached_property
    def _class_sizes(self) -> NDArray:
        return np.bincount(self.row_classes, minlength=len(self.class_names))

    @cached_property
    def _typed_labels(self) -> NDArray:
        labels = parse_labels(self.class_names, self.label_type)
        if self.rejection_threshold < MAX_DISTANCE:
            return append_unknown_label(labels)
        return labels


def _sum_by_class(values: NDArray, classes: NDArray, class_count: int) -> NDArray:
    """Return the per-class sums, (samples, classes), of `values`, (samples, k)."""
    sums = np.zeros((len(values), class_count), values.dtype)
    for rank in range(values.shape[1]):
        sums[np.arange(len(values)), classes[:, rank]] += values[:, rank]
    return sums
