import pytest


@pytest.fixture(scope="session")
def iris_file(knnlet, tmp_path_factory):
    """Return the path of the model that `knnlet export iris` writes."""
    path = tmp_path_factory.mktemp("models") / "iris.knn"
    assert knnlet("export", "iris", "-o", path).exit_code == 0
    return path
