"""Hyperparameter search for a prototype model: a coarse grid, growth, then local search."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from knnlet.callbacks import ProgressCallback
from knnlet.training.dataset import Dataset
from knnlet.training.evaluation import evaluate_models
from knnlet.training.options import Options
from knnlet.training.prototypes.assembly import fit_prototype_model
from knnlet.training.prototypes.configs import BudgetConstraint, PrototypeConfig
from knnlet.training.prototypes.inputs import SCALINGS
from knnlet.training.splits import make_dataset_folds, sample_stratified

_K_VALUES = (1, 3, 5)
_NOISE_FACTORS = (0.0, 1.0, 2.0)
_SHRINKAGES = (None, 0.1)
_PROTOTYPE_FRACTIONS = (0.75, 0.5, 0.25)
_INITIAL_CONFIGS_PER_SCALING = 3
_INITIAL_PROTOTYPE_COUNT = 256  # a trial's time grows with the count, so larger ones must gain
_ACCURACY_ROUND_COUNT = 3
_SPEED_ROUND_COUNT = 3  # twice as many with `prefers_speed`

_FOLD_COUNT = 4
_FINAL_ROW_RATIO = 5 / 3  # the final fit's rows per row of a trial
_MIN_ROW_COUNT = 8
_MAX_ROW_COUNT, _MAX_VALUE_COUNT = 16_000, 6_000_000  # a larger table is subsampled
_TARGET_PREDICTION_COUNT = 2500  # further folds are skipped
_STEPS_PER_ROW, _MIN_STEPS, _MAX_STEPS = 0.4, 100, 600
_MAX_FULL_STEP_PROTOTYPES = 700  # more prototypes get proportionally fewer steps

_NEGLIGIBLE_CYCLES = 30_000  # 0.25 ms on a Pico
_TOLERANCE_STANDARD_ERRORS = 1.5  # above 1, as the maximum of many trials is biased upward
# With `prefers_speed`
_SIGNIFICANT_STANDARD_ERRORS = 2  # of the difference between two accuracies
_ACCURACY_PER_LOG_CYCLES = 0.05  # 10% of the time is worth half a point of accuracy


def select_config(
    dataset: Dataset,
    constraint: BudgetConstraint,
    options: Options,
    parallel: Parallel,
    progress: ProgressCallback,
) -> PrototypeConfig:
    """Return the fastest configuration whose accuracy is within tolerance of the highest."""
    initial_configs = list(_generate_initial_configs(constraint, options.explicit_k or 1))
    if len(dataset.X) < _MIN_ROW_COUNT:
        return initial_configs[-1]
    trials = _Trials(dataset, constraint, options, parallel)
    round_count = 1 + _ACCURACY_ROUND_COUNT + _SPEED_ROUND_COUNT * (1 + options.prefers_speed)
    for round_index in range(round_count):
        progress(round_index, round_count)
        if round_index == 0:
            trials.evaluate_configs(initial_configs)
            _grow_prototype_count(trials, constraint)
        elif round_index <= _ACCURACY_ROUND_COUNT:
            config = trials.select_most_accurate()
            trials.evaluate_configs(_generate_adjacent_configs(config, constraint, options))
        else:
            config = trials.select_fastest_within_tolerance()
            trials.evaluate_configs(
                _generate_faster_configs(config, constraint, options.prefers_speed)
            )
    config = trials.select_fastest_within_tolerance()
    if config.prototype_count <= _INITIAL_PROTOTYPE_COUNT:
        return config
    # A table that needs this many prototypes gains from more as its row count grows.
    count = int(config.prototype_count * _FINAL_ROW_RATIO)
    return constraint.clamp_prototype_count(replace(config, prototype_count=count)) or config


def _grow_prototype_count(trials: _Trials, constraint: BudgetConstraint) -> None:
    """Double the prototype count of the most accurate configuration while that is more accurate."""
    previous_config = None
    while (config := trials.select_most_accurate()) != previous_config:
        doubled = replace(config, prototype_count=2 * config.prototype_count)
        trials.evaluate_configs([constraint.clamp_prototype_count(doubled)])
        previous_config = config


class _Trials:
    """The cross-validated accuracy of each configuration's integer model, on shared folds."""

    def __init__(
        self, dataset: Dataset, constraint: BudgetConstraint, options: Options, parallel: Parallel
    ) -> None:
        self._constraint, self._options, self._parallel = constraint, options, parallel
        self._feature_count = dataset.X.shape[1]
        row_count = min(_MAX_ROW_COUNT, _MAX_VALUE_COUNT // self._feature_count)
        dataset = dataset.take(
            sample_stratified(dataset.labels.class_indices, row_count, options.seed)
        )
        splits = make_dataset_folds(dataset, _FOLD_COUNT, options.seed)
        splits = splits[: max(round(len(splits) * _TARGET_PREDICTION_COUNT / len(dataset.X)), 1)]
        self._folds = [(dataset.take(train), dataset.take(test)) for train, test in splits]
        self._prediction_count = sum(len(test) for _, test in splits)
        self._accuracies: dict[PrototypeConfig, float] = {}

    def evaluate_configs(self, configs: Iterable[PrototypeConfig | None]) -> None:
        """Record the accuracy of each new configuration. None marks an infeasible one."""
        new_configs = [
            config for config in dict.fromkeys(configs) if config and config not in self._accuracies
        ]
        fold_accuracies = self._parallel(
            delayed(_measure_accuracy)(*fold, config, self._options)
            for config in new_configs
            for fold in self._folds
        )
        means = np.reshape(fold_accuracies, (-1, len(self._folds))).mean(axis=1)
        self._accuracies.update(zip(new_configs, means.tolist(), strict=True))

    def select_most_accurate(self) -> PrototypeConfig:
        return max(self._accuracies, key=self._accuracies.__getitem__)

    def select_fastest_within_tolerance(self) -> PrototypeConfig:
        max_accuracy = max(self._accuracies.values())
        if self._options.prefers_speed:
            return self._select_best_tradeoff(max_accuracy)
        threshold = max_accuracy - _TOLERANCE_STANDARD_ERRORS * self._estimate_error(max_accuracy)
        configs = (config for config, accuracy in self._accuracies.items() if accuracy >= threshold)
        return min(configs, key=self._make_sort_key)

    def _select_best_tradeoff(self, max_accuracy: float) -> PrototypeConfig:
        """Trade accuracy for time, among the configurations that are not significantly worse."""
        scores = {
            config: accuracy - _ACCURACY_PER_LOG_CYCLES * np.log(self._estimate_cycles(config))
            for config, accuracy in self._accuracies.items()
            if max_accuracy - accuracy
            <= _SIGNIFICANT_STANDARD_ERRORS * self._estimate_error(accuracy, max_accuracy)
        }
        return max(scores, key=scores.__getitem__)

    def _estimate_cycles(self, config: PrototypeConfig) -> int:
        has_index = self._constraint.has_room_for_index(config)
        return config.estimate_cycles(self._feature_count, has_index)

    def _estimate_error(self, *accuracies: float) -> float:
        """Return the standard error of one accuracy, or of the difference between two."""
        variance = sum(accuracy * (1 - accuracy) for accuracy in accuracies)
        return float(np.sqrt(max(variance, 0) / self._prediction_count))

    def _make_sort_key(self, config: PrototypeConfig) -> tuple[int, int, int, int, float]:
        """Rank by cycles; if negligible, prefer dimensions, to separate classes learned later."""
        cycles = max(config.estimate_cycles(self._feature_count), _NEGLIGIBLE_CYCLES)
        accuracy = self._accuracies[config]
        return cycles, -config.dimension_count, -config.prototype_count, config.k, -accuracy


def count_trial_steps(row_count: int) -> int:
    """Return the number of optimizer steps for one search trial on `row_count` rows."""
    return int(np.clip(_STEPS_PER_ROW * row_count, _MIN_STEPS, _MAX_STEPS))


def limit_steps(step_count: int, config: PrototypeConfig) -> int:
    """Return `step_count`, lowered to bound the training time of many prototypes."""
    return min(step_count, step_count * _MAX_FULL_STEP_PROTOTYPES // config.prototype_count)


def _measure_accuracy(
    train_set: Dataset, test_set: Dataset, config: PrototypeConfig, options: Options
) -> float:
    """Fit `config` on `train_set`, and return its accuracy on `test_set`."""
    step_count = limit_steps(count_trial_steps(len(train_set.X)), config)
    model = fit_prototype_model(train_set, config, options, step_count)
    class_sizes = np.bincount(test_set.labels.class_indices, minlength=len(test_set.labels.names))
    evaluation = evaluate_models([(model, test_set)], class_sizes, "")
    return evaluation.balanced_accuracy if options.weights == "balanced" else evaluation.accuracy


def _generate_initial_configs(constraint: BudgetConstraint, k: int) -> Iterator[PrototypeConfig]:
    """Yield, for each scaling, every second feasible dimension count, from the largest."""
    for scaling in SCALINGS:
        configs = (
            constraint.clamp_prototype_count(
                PrototypeConfig(scaling, dimension_count, _INITIAL_PROTOTYPE_COUNT, k)
            )
            for dimension_count in reversed(constraint.dimension_counts)
        )
        yield from [config for config in configs if config][::2][:_INITIAL_CONFIGS_PER_SCALING]


def _get_adjacent_values[T](value: T, choices: Sequence[T]) -> list[T]:
    """Return the elements of `choices` directly before and after `value`."""
    index = choices.index(value)
    return [*choices[max(index - 1, 0) : index], *choices[index + 1 : index + 2]]


def _generate_adjacent_configs(
    config: PrototypeConfig, constraint: BudgetConstraint, options: Options
) -> Iterator[PrototypeConfig | None]:
    """Yield the variants of `config` that change one hyperparameter by one level."""
    max_count = max(config.prototype_count, _INITIAL_PROTOTYPE_COUNT)
    for count in _get_adjacent_values(config.dimension_count, constraint.dimension_counts):
        yield constraint.clamp_prototype_count(
            replace(config, dimension_count=count, prototype_count=max_count)
        )
    for count in (config.prototype_count // 2, 2 * config.prototype_count):
        yield constraint.clamp_prototype_count(replace(config, prototype_count=count))
    for shrinkage in _get_adjacent_values(config.shrinkage, _SHRINKAGES):
        yield replace(config, shrinkage=shrinkage)
    for noise_factor in _get_adjacent_values(config.noise_factor, _NOISE_FACTORS):
        yield replace(config, noise_factor=noise_factor)
    for k in [] if options.explicit_k else _get_adjacent_values(config.k, _K_VALUES):
        yield constraint.clamp_prototype_count(replace(config, k=k))


def _generate_faster_configs(
    config: PrototypeConfig, constraint: BudgetConstraint, prefers_speed: bool
) -> Iterator[PrototypeConfig | None]:
    """Yield variants of `config` with fewer prototypes or fewer dimensions."""
    for fraction in _PROTOTYPE_FRACTIONS:
        prototype_count = int(config.prototype_count * fraction)
        yield constraint.clamp_prototype_count(replace(config, prototype_count=prototype_count))
    smaller_counts = [
        count for count in constraint.dimension_counts if count < config.dimension_count
    ]
    middle_index = len(smaller_counts) // 2
    for dimension_count in (
        smaller_counts[-2:] + smaller_counts[middle_index : middle_index + prefers_speed]
    ):
        yield replace(config, dimension_count=dimension_count)
