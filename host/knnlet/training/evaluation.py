"""Measure the integer model's accuracy on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from knnlet.callbacks import ProgressCallback, discard_progress
from knnlet.messages import format_count
from knnlet.model import Model
from knnlet.training.dataset import Dataset
from knnlet.training.splits import make_dataset_folds, sample_capped

type ModelFactory = Callable[[Dataset], Model]  # must fit and select on its argument alone

FOLD_COUNT = 5
_TARGET_TEST_ROWS = 4000  # for a standard error below 0.8 percentage points
_TARGET_TEST_ROWS_PER_CLASS = 20
_MAX_DISTANCE_COUNT = 2 * 10**9  # bounds the extra folds that a rare class requires


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Predictions for held-out rows, as class indices. `len(class_names)` means "unknown"."""

    class_names: tuple[str, ...]
    class_sizes: NDArray  # (classes,) in the population that the test rows were sampled from
    y_true: NDArray  # (rows,)
    y_pred: NDArray  # (rows,)
    distances: NDArray  # (rows, k)
    neighbor_classes: NDArray  # (rows, k)
    method: str  # for display, such as "5-fold cross-validation"

    @cached_property
    def confusion(self) -> NDArray:
        """Row counts, (true class, predicted class). The last column is "unknown"."""
        counts = np.zeros((len(self.class_names), len(self.class_names) + 1), np.int64)
        np.add.at(counts, (self.y_true, self.y_pred), 1)
        return counts

    @cached_property
    def recall(self) -> NDArray:
        """Recall per class; NaN for a class with no test row."""
        support = self.confusion.sum(axis=1)
        return self.confusion.diagonal() / np.where(support, support, np.nan)

    @property
    def accuracy(self) -> float:
        """Mean recall weighted by `class_sizes`, which corrects for subsampling."""
        has_support = ~np.isnan(self.recall)
        return float(np.average(self.recall[has_support], weights=self.class_sizes[has_support]))

    @property
    def balanced_accuracy(self) -> float:
        """Unweighted mean recall."""
        return float(np.nanmean(self.recall))

    def get_recall_by_class(self) -> dict[str, float]:
        """Return the recall of each class that has test rows, by class name."""
        pairs = zip(self.class_names, self.recall.tolist(), strict=True)
        return {name: recall for name, recall in pairs if not np.isnan(recall)}


def evaluate_models(
    trials: Sequence[tuple[Model, Dataset]], class_sizes: NDArray, method: str
) -> Evaluation:
    """Pool the predictions of each (model, test set) pair in `trials`."""
    batches = [model.compute_predictions(test_set.X) for model, test_set in trials]
    min_k = min(model.k for model, _ in trials)
    return Evaluation(
        class_names=trials[0][1].labels.names,
        class_sizes=class_sizes,
        y_true=np.concatenate([test_set.labels.class_indices for _, test_set in trials]),
        y_pred=np.concatenate([batch.label for batch in batches]),
        distances=np.concatenate([batch.distances[:, :min_k] for batch in batches]),
        neighbor_classes=np.concatenate([batch.classes[:, :min_k] for batch in batches]),
        method=method,
    )


def cross_validate(
    dataset: Dataset,
    model_factory: ModelFactory,
    seed: int = 0,
    progress: ProgressCallback = discard_progress,
) -> Evaluation | None:
    """Run stratified 5-fold cross-validation, stopping once enough rows have been tested.

    A row is not tested if its class has no training row. Return None if that leaves none.
    """
    class_indices, row_count = dataset.labels.class_indices, len(dataset.X)
    class_sizes = dataset.class_sizes
    rare_class_fold_count = min(
        np.ceil(FOLD_COUNT * _TARGET_TEST_ROWS_PER_CLASS / class_sizes[class_sizes > 0].min()),
        _MAX_DISTANCE_COUNT // (_TARGET_TEST_ROWS * row_count),
    )
    fold_count = max(np.ceil(FOLD_COUNT * _TARGET_TEST_ROWS / row_count), rare_class_fold_count)
    folds = make_dataset_folds(dataset, FOLD_COUNT, seed)
    if dataset.groups is None:  # otherwise the error depends on the number of groups tested
        folds = folds[: int(fold_count)]
    trials = []
    for fold_index, (train, test) in enumerate(folds):
        progress(fold_index, len(folds))
        test = test[np.isin(class_indices[test], class_indices[train])]
        if len(test):
            query_indices = test[sample_capped(class_indices[test], _TARGET_TEST_ROWS, seed)]
            trials.append((model_factory(dataset.take(train)), dataset.take(query_indices)))
    if not trials:
        return None
    test_count = sum(len(test_set.X) for _, test_set in trials)
    if test_count == row_count:
        method = f"{len(folds)}-fold cross-validation"
    else:
        method = f"on {format_count(test_count, 'held-out row')}"
    return evaluate_models(trials, class_sizes, method)
