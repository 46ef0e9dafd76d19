import pytest

from knnlet.tables.datasets import load_table


@pytest.fixture(scope="session")
def iris():
    return load_table("iris")


@pytest.fixture(scope="session")
def iris_csv(iris):
    rows = [",".join([*map(str, x), y]) for x, y in zip(iris.X.tolist(), iris.y, strict=True)]
    return "\n".join(["sl,sw,pl,pw,species", *rows, ""])


@pytest.fixture
def write_csv(tmp_path):
    """Return a function that writes text to a temporary file and returns its path."""

    def write_file(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write_file
