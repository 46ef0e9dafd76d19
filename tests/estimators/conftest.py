import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split


@pytest.fixture(scope="session")
def wine():
    """Return X_train, X_test, y_train and y_test."""
    return train_test_split(*load_wine(return_X_y=True), test_size=0.4, random_state=0)
