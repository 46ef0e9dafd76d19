"""Cross-validation folds of overlapping windows."""

import numpy as np

from knnlet.training.dataset import Dataset
from knnlet.training.splits import Split, make_dataset_folds


def make_window_folds(dataset: Dataset, fold_count: int, seed: int) -> list[Split]:
    """Return the folds that have test rows, each of a class that its fold trains on.

    There are none if the recordings are so short that all of their windows overlap.
    """
    folds = make_dataset_folds(dataset, fold_count, seed)
    classes = dataset.labels.class_indices
    folds = [(train, test[np.isin(classes[test], classes[train])]) for train, test in folds]
    # A fold that lacks most other classes would make the remaining ones look easy.
    min_class_count = np.count_nonzero(dataset.class_sizes) / 2
    return [
        (train, test)
        for train, test in folds
        if len(test) and len(np.unique(classes[train])) > min_class_count
    ]
