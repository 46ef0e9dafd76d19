"""A scikit-learn estimator for windows of sensor readings."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from knnlet.errors import InputError
from knnlet.model.inputs import make_default_names, validate_matrix
from knnlet.model.label_types import append_unknown_label
from knnlet.tables import Table
from knnlet.training.options import Options, parse_byte_size
from knnlet.training.windows.builder import build_window_model
from knnlet_device.window_format import MAX_CHANNELS

_MIN_SAMPLE_RATE, _MAX_SAMPLE_RATE = 0.001, 1_000_000  # in Hz; the file stores mHz in 32 bits


class KNNWindowClassifier(ClassifierMixin, BaseEstimator):
    """Classifier of windows that uses the board's integer features and arithmetic.

    `hop`, `budget`, `unknown` and `seed` are the options of `knnlet export --window`.
    `sample_rate`, in Hz, and `channel_names` are stored in the model. After `fit`, `model_` is the
    model to save, and `unknown_label_` is what `predict` returns for a rejected window.
    """

    def __init__(
        self,
        *,
        hop: int | str | None = None,
        budget: int | str | None = None,
        unknown: bool = False,
        seed: int = 0,
        sample_rate: float | None = None,
        channel_names: list[str] | tuple[str, ...] | None = None,
    ) -> None:
        self.hop = hop
        self.budget = budget
        self.unknown = unknown
        self.seed = seed
        self.sample_rate = sample_rate
        self.channel_names = channel_names

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None
    ) -> KNNWindowClassifier:
        """Build the model from windows `X`, (windows, length, channels), and labels `y`.

        The feature selection holds out whole `groups`, (windows,). Give overlapping windows, or
        those of one recording or person, the same group.
        """
        windows, targets = np.asarray(X), column_or_1d(y, warn=True)
        if windows.ndim != 3 or windows.shape[2] > MAX_CHANNELS:
            raise InputError(
                f"X must be (windows, length, channels), with up to {MAX_CHANNELS} channels, but "
                f"has shape {windows.shape}. Transpose it, or for one channel pass X[:, :, None]."
            )
        check_consistent_length(windows, targets, groups)
        check_classification_targets(targets)
        options = Options(
            window=windows.shape[1],
            hop=self.hop,
            budget=None if self.budget is None else parse_byte_size(self.budget),
            unknown=self.unknown,
            seed=self.seed,
        )
        build = build_window_model(self._build_table(windows, targets, groups), options)
        for note in build.windows.notes:
            warnings.warn(note, stacklevel=2)
        self.model_, self.classes_ = build.model, np.unique(targets)
        self.unknown_label_ = append_unknown_label(self.classes_)[-1]
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the predicted label for each window of `X`, (windows, length, channels)."""
        windows = self._validate_windows(X)
        return self.model_.predict(windows)

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the vote fractions, (windows, classes), in the order of `classes_`."""
        windows = self._validate_windows(X)
        return self.model_.predict_proba(windows)[:, np.argsort(self.model_.classes_)]

    def _validate_windows(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        assert self.model_.window is not None
        return self.model_.window.validate_windows(X)

    def _build_table(self, windows: NDArray, targets: NDArray, groups: ArrayLike | None) -> Table:
        """Return the readings of `windows` as a table with one recording per window."""
        window_count, length, channel_count = windows.shape
        names, rate = self.channel_names, self.sample_rate
        names = make_default_names(channel_count) if names is None else tuple(map(str, names))
        if not len(names) == len(set(names)) == channel_count:
            raise InputError(
                f"channel_names must be {channel_count} distinct names; got {self.channel_names!r}."
            )
        is_valid_rate = isinstance(rate, Real) and _MIN_SAMPLE_RATE <= rate <= _MAX_SAMPLE_RATE
        if rate is not None and not is_valid_rate:
            raise InputError(
                f"sample_rate must be {_MIN_SAMPLE_RATE} to {_MAX_SAMPLE_RATE:,} Hz; got {rate!r}."
            )
        row_numbers = np.arange(window_count * length)
        recordings, reading_indices = np.divmod(row_numbers, length)
        group_values = np.arange(window_count) if groups is None else column_or_1d(groups)
        group_names, group_indices = np.unique(group_values.astype(str), return_inverse=True)
        return Table(
            validate_matrix(windows.reshape(len(row_numbers), channel_count)).astype(np.float64),
            targets[recordings],
            names,
            "label",
            row_numbers,
            groups=group_indices[recordings],
            group_names=tuple(group_names),
            recordings=recordings,
            clock=None if rate is None else reading_indices / rate,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
