import pytest
from sklearn.datasets import load_digits

from array_models import fit_model
from knnlet.training.options import Options
from knnlet.training.prototypes import search
from knnlet.training.splits import split_train_test


@pytest.fixture
def short_training(monkeypatch):
    """Limit the optimizer steps, for tests that do not depend on accuracy."""
    monkeypatch.setattr(search, "_MAX_STEPS", 12)


@pytest.fixture(scope="session")
def digits():
    """Return X_train, y_train, X_test and y_test."""
    X, y = load_digits(return_X_y=True)
    train_indices, test_indices = split_train_test(y, 0.7)
    return X[train_indices], y[train_indices], X[test_indices], y[test_indices]


@pytest.fixture(scope="session")
def digits_in_2kb(digits):
    return fit_model(*digits[:2], Options(budget=2048))
