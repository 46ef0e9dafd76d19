"""Explanations of predictions: the neighbors, their votes, and any tie-break or rejection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.messages import format_count
from knnlet.model.model import Model
from knnlet.model.tasks.classification import Predictions


class Neighbor(NamedTuple):
    row: int  # the row number in the training table
    label: str
    distance: float  # in scaled units
    vote: float  # a fraction of the total vote


@dataclass(frozen=True)
class Explanation:
    label: str
    saturated: bool
    neighbors: list[Neighbor]
    shares: dict[str, float]  # by label, in descending order, without the classes that scored 0
    tie: str | None  # how a tied vote was broken
    rejection: str | None  # why the sample is unknown, or why some neighbors have no vote

    @property
    def decimals(self) -> int:
        """The decimals for all distances, which show the largest to four significant digits."""
        return max(3 - math.floor(math.log10(self.neighbors[-1].distance or 1)), 0)


def explain_predictions(model: Model, X: ArrayLike) -> Iterator[Explanation]:
    """Yield an explanation for each sample of `X`, (samples, features)."""
    labels = model.labels
    for batch in model.iterate_predictions(X):
        votes = model.data.rule.compute_votes(batch.distances).astype(np.float64)
        votes *= batch.voter_mask
        if model.weights == "balanced":
            votes /= model.class_sizes[batch.classes]
        votes /= votes.sum(axis=1, keepdims=True)
        distances = model.to_scaled_units(batch.distances)
        for index, (scores, classes) in enumerate(zip(batch.scores, batch.classes, strict=True)):
            neighbors = map(
                Neighbor,
                batch.rows[index].tolist(),
                [labels[class_index] for class_index in classes],
                distances[index].tolist(),
                votes[index].tolist(),
                strict=True,
            )
            ranking = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
            shares = (scores / scores.sum()).tolist()
            is_rejected = batch.label[index] == len(scores)
            voter_distances = batch.distances[index] * batch.voter_mask[index]
            yield Explanation(
                label=labels[batch.label[index]],
                saturated=bool(batch.saturated[index]),
                neighbors=list(neighbors),
                shares={labels[class_index]: shares[class_index] for class_index in ranking},
                tie=None if is_rejected else _describe_tie(model, scores, voter_distances, classes),
                rejection=_describe_rejection(model, batch, index, is_rejected),
            )


def _describe_rejection(
    model: Model, batch: Predictions, index: int, is_rejected: bool
) -> str | None:
    """Return how the rejection threshold affected sample `index`, or None if it did not."""
    excluded_count = np.count_nonzero(~batch.voter_mask[index])
    if not is_rejected and not excluded_count:
        return None
    codebook, penalty = model.data.codebook, batch.penalties[index]
    distance, threshold = model.to_scaled_units(
        np.array([batch.distances[index, 0] + penalty, model.data.rejection_threshold])
    )
    limit = f"the rejection threshold of {threshold:.4g}"
    if not is_rejected:
        return f"No vote for {format_count(excluded_count, 'neighbor')} beyond {limit}."
    if codebook and penalty > codebook.penalty_threshold:
        ratio = math.ceil(100 * math.sqrt(penalty / max(codebook.penalty_threshold, 1))) / 100
        return (
            f"Unknown: before the projection, its distance to the nearest row is {ratio:.2f} times "
            "the rejection threshold."
        )
    qualifier = ", including the directions that the projection discards" if penalty else ""
    return f"Unknown: the distance to the nearest row is {distance:.4g}{qualifier}, beyond {limit}."


def _describe_tie(
    model: Model, scores: NDArray, distances: NDArray, classes: NDArray
) -> str | None:
    """Return how one sample's tied vote was broken, or None if it was not tied."""
    tied_classes, rule = np.flatnonzero(scores == scores.max()), model.data.rule
    if len(tied_classes) == 1:
        return None
    names = " and ".join(model.labels[class_index] for class_index in tied_classes)
    winner = model.labels[rule.select_winners(scores[None], distances[None], classes[None])[0]]
    if rule.lowest_class_wins_ties:
        return f"{names} tied; {winner} is the first class, which wins as in scikit-learn."
    sums = np.sort(rule.sum_distances(distances[None], classes[None], len(scores))[0, tied_classes])
    if sums[0] == sums[1]:
        return f"{names} tied, in votes and in distance; {winner} is the earlier class."
    min_sum, second_sum = sums[:2] * model.step
    comparison = f"{min_sum:.4g} against {second_sum:.4g}"
    return f"{names} tied; {winner} has the smaller sum of distances, {comparison}."
