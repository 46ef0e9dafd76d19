"""Detection of learned classes that differ only beyond the range where readings saturate."""

import numpy as np

from knnlet.model.model import Model


def find_merged_classes(model: Model) -> set[tuple[str, str]]:
    """Return the (label, predicted label) pairs that saturation confuses among the learned rows.

    In such a pair, a saturated row of the first class is predicted as the second, although some
    feature separates the saturated rows of the two.
    """
    if not model.n_learned:
        return set()
    X, learned_labels = model.learned()
    batches = list(model.iterate_predictions(X))
    saturated = np.concatenate([batch.saturated for batch in batches]).astype(bool)
    predicted = np.array(model.labels)[np.concatenate([batch.label for batch in batches])]
    X, labels, predicted = X[saturated], np.array(learned_labels)[saturated], predicted[saturated]

    def is_separable(label: str, other_label: str) -> bool:
        rows, other_rows = X[labels == label], X[labels == other_label]
        gaps = np.maximum(rows.min(0) - other_rows.max(0), other_rows.min(0) - rows.max(0))
        return bool((gaps > np.maximum(np.ptp(rows, axis=0), np.ptp(other_rows, axis=0))).any())

    return {
        (label, other_label)
        for label, other_label in set(zip(labels.tolist(), predicted.tolist(), strict=True))
        if other_label in labels
        and not model.count_rows_needed(label)
        and is_separable(label, other_label)
    }
