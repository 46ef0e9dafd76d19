"""A KeyboardInterrupt at any line of `learn`, `forget` or `save` leaves the old or new model."""

import itertools
import sys
from array import array

import numpy as np
import pytest

import knnlet_device
from array_models import fit_model
from knnlet.model import Model
from knnlet.training.options import Options
from predict_on_board import get_full_prediction
from random_models import get_host_predictions

TRACED_FILES = "model.py", "learner.py", "learned_rows.py", "learned_table.py", "saving.py"
OPERATIONS = {
    "learn": lambda model, sample: model.learn(sample, "c"),
    "forget": lambda model, _: model.forget("a"),
    "save": lambda model, _: model.save(),
}


def run_with_interrupt(operation, line_count):
    """Interrupt `operation` at line number `line_count` of its trace. Return whether it ended."""
    counter = itertools.count()

    def trace_line(frame, event, _):
        if event == "line" and next(counter) == line_count:
            raise KeyboardInterrupt
        return trace_line if frame.f_code.co_filename.endswith(TRACED_FILES) else None

    previous_trace = sys.gettrace()
    sys.settrace(trace_line)
    try:
        operation()
    except KeyboardInterrupt:
        return False
    finally:
        sys.settrace(previous_trace)
    return True


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize(
    ("name", "room"), [("learn", None), ("learn", 2), ("forget", None), ("save", None)]
)
def test_interrupt_leaves_old_or_new_model(name, room, tmp_path):
    host = fit_model(
        np.arange(4)[:, None], ["x", "x", "y", "y"], Options(k=3), feature_names=("v",)
    )
    host.room = room
    host.learn([4], "a")
    path, raw, contents = tmp_path / "model.knn", host.to_raw([[5], [6]]), set()
    first_sample, sample = (array("i", readings) for readings in raw.tolist())
    for line_count in itertools.count():
        path.write_bytes(host.to_bytes())
        path.with_suffix(".knn.spare").unlink(missing_ok=True)
        model = knnlet_device.load(str(path))
        model.learn(first_sample, "b")
        has_ended = run_with_interrupt(lambda: OPERATIONS[name](model, sample), line_count)  # noqa: B023
        if name == "save":
            model = knnlet_device.load(str(path))
        content = b"".join(map(bytes, model.iterate_file_chunks()))
        contents.add(content)
        reference = Model.from_bytes(content)
        assert tuple(model.labels) == reference.labels
        assert [get_full_prediction(model, sample)] == get_host_predictions(reference, raw[1:])
        if has_ended:
            break
    assert (len(contents), line_count > 20) == (2, True)
