import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from knnlet import KNNClassifier


@pytest.mark.parametrize("dataset_name", ["iris", "wine", "breast_cancer", "digits"])
def test_default_model_agrees_with_sklearn_except_on_tied_votes(dataset_name):
    X, y = getattr(datasets, f"load_{dataset_name}")(return_X_y=True)
    matches = []
    for train, test in StratifiedKFold(4, shuffle=True, random_state=0).split(X, y):
        pipeline = make_pipeline(MinMaxScaler(), KNeighborsClassifier()).fit(X[train], y[train])
        second_share, top_share = np.sort(pipeline.predict_proba(X[test]))[:, -2:].T
        samples = X[test][top_share > second_share]
        matches += list(
            KNNClassifier().fit(X[train], y[train]).predict(samples) == pipeline.predict(samples)
        )
    assert len(matches) > 0.95 * len(X)
    assert np.mean(matches) >= 0.99
