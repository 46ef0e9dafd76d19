"""`teach`, `pull`, the board's `save`, and `flash` over learned rows."""

import re
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("termios")

from disk import Disk
from faulty_link import FaultyLink
from knnlet.model import load

HEADER = "sepal length (cm),sepal width (cm),petal length (cm),petal width (cm),class\n"
ROWS = [([9.1, 5 + row / 100, 8.25, 3], "géant@1") for row in range(30)]
ROWS += [([5, 3.5, 1.4, 0.2], "setosa"), ([1, 1, 1, 1], "=tiny")]


@pytest.fixture
def iris(model_file, flash_model, tmp_path, monkeypatch):
    """The host's copy of the model on `board`. The working directory has rows.csv."""
    monkeypatch.chdir(tmp_path)
    lines = [f"{','.join(map(str, values))},{label}\n" for values, label in ROWS]
    (tmp_path / "rows.csv").write_text(HEADER + "".join(lines), encoding="utf-8")
    flash_model(model_file("iris"))
    return load(model_file("iris"))


def learn_rows(model):
    for values, label in ROWS:
        model.learn(values, label)
    return model.to_bytes()


def test_teach_pull_verify_round_trip(iris, knnlet, board, board_root, tmp_path):
    result = knnlet("teach", "rows.csv", "-p", board)
    assert result.exit_code == 0, result.output
    assert "'=tiny' needs 2 more rows" in result.stderr
    assert (board_root / "iris.knn").read_bytes() == learn_rows(iris)

    assert knnlet("pull", "-p", board, "-o", "pulled.knn", "--csv", "out.csv").exit_code == 0
    assert (tmp_path / "pulled.knn").read_bytes() == iris.to_bytes()
    table = (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()
    assert (table[2], table[-1], len(table)) == ("9.1,5.01,8.25,3,géant@1", "1,1,1,1,'=tiny", 33)
    for port in (board, "virtual"):
        assert "500/500" in knnlet("verify", "pulled.knn", "-p", port).stdout
    assert knnlet("predict", "pulled.knn", "9,5,8,3", "-p", board).stdout == "géant@1\n"


def test_flash_backs_up_learned_rows(iris, knnlet, board, flash_model, model_file, tmp_path):
    assert "learned" not in flash_model(model_file("iris"))
    knnlet("teach", "rows.csv", "-p", board)
    copy = re.search(r"backup is (\S+)\.\n", flash_model(model_file("iris")))[1]
    assert (tmp_path / copy).read_bytes() == learn_rows(iris)


def test_room_option_and_inline_sample(iris, knnlet, board, board_root):
    result = knnlet("teach", "rows.csv", "--room", 10, "-p", board)
    assert "Evicted 22 learned rows" in result.stderr
    assert knnlet("teach", "-1,2,3,4", "--as", "odd", "-p", board).exit_code == 0
    assert load(board_root / "iris.knn").learned()[1][-3:] == ["setosa", "=tiny", "odd"]


def test_rejected_commands_change_no_file(
    iris, get_error_message, board, board_root, flash_model, model_file, tmp_path
):
    assert "sample 1 has no label" in get_error_message(2, "teach", "1,2,3,4", "-p", board)
    assert "holds other rows" in get_error_message(2, "pull", "--csv", "rows.csv", "-p", board)
    assert "is not a model" in get_error_message(2, "pull", "-o", "rows.csv", "-p", board)
    arguments = "teach", "rows.csv", "--as", "other", "-p", board
    assert "every sample has a label" in get_error_message(2, *arguments)
    flash_model(model_file("wine"), "--no-serve")
    assert "iris.knn, wine.knn. Choose" in get_error_message(2, "teach", "rows.csv", "-p", board)
    assert (board_root / "iris.knn").read_bytes() == iris.to_bytes()
    assert len((tmp_path / "rows.csv").read_bytes().splitlines()) == 33


@pytest.mark.usefixtures("short_timeouts")
def test_link_faults_never_duplicate_a_row(iris, knnlet, board, board_root):
    """Faults cause retransmissions, and resets occur before, between and after the rows."""
    exported, expected = iris.to_bytes(), learn_rows(iris)
    with FaultyLink(board) as link:
        knnlet("teach", "rows.csv", "-p", link.url)
    lines, faults = link.host_line_count, 0
    for seed, lines_before_end in enumerate([60, 30, 20, 9, 8, 7, 6, 5]):
        (board_root / "iris.knn").write_bytes(exported)
        events = {lines - lines_before_end: FaultyLink.reset_board}
        with FaultyLink(board, 0.04 * (seed < 3), events=events, seed=seed) as link:
            result = knnlet("teach", "rows.csv", "-p", link.url)
        assert result.exit_code == 0, result.output
        assert (board_root / "iris.knn").read_bytes() == expected
        faults += link.faults.total() - link.faults["reset"]
    assert faults > 10


@pytest.mark.parametrize("vfs_class", ["VfsLfs2", "VfsFat"])
def test_power_cut_during_save_keeps_old_or_new_rows(vfs_class, micropython, model_file, tmp_path):
    def learn_and_save(label):
        with disk.open_repl() as repl:
            repl.exec("import knnlet_device\nmodel = knnlet_device.load('model.knn')")
            repl.exec(f"for _ in range(40): model.learn([9.0] * 4, {label!r})")
            repl.exec(f"[model.forget(old) for old in model.labels[3:] if old != {label!r}]")
            repl.exec("model.save()")

    def predict_after_cuts(label):
        before = disk.image.read_bytes()
        learn_and_save(label)
        predictions = {}
        for image in disk.get_cut_images(before):
            disk.image.write_bytes(image)
            predictions[image] = disk.power_up(b"9,9,9,9\n").split()[0].decode()
        return predictions

    disk = Disk(micropython, tmp_path, vfs_class)
    disk.flash_model(model_file("iris"))
    learn_and_save("old")
    first = predict_after_cuts("new")
    assert re.fullmatch("(old)+(new)+", "".join(first.values())), first.values()
    assert len(first) > 10

    # The first cut that gives the new model leaves, on FAT, only the backup. Cut again.
    disk.image.write_bytes(next(image for image in first if first[image] == "new"))
    with disk.connect() as board:
        assert board.pull().labels[-1] == "new"
    assert re.fullmatch("(new)+(last)+", "".join(predict_after_cuts("last").values()))


@pytest.mark.parametrize("vfs_class", ["VfsLfs2", "VfsFat"])
def test_teach_on_full_disk_fails_and_keeps_saved_rows(
    vfs_class, micropython, model_file, tmp_path, knnlet
):
    disk, model = Disk(micropython, tmp_path, vfs_class), load(model_file("breast_cancer"))
    disk.flash_model(model)
    with disk.open_filesystem() as filesystem:
        filesystem.write_files({"old.csv": bytes(filesystem.get_free_space()[1] - 45_000)})
    rows = np.random.default_rng(0).integers(1, 500, (60, 30))
    np.savetxt(tmp_path / "rows.csv", rows, "%d", ",")
    for batch_number in range(1, 6):
        options = "--as", "x", "--room", 60 * batch_number
        with disk.start_board() as board:
            result = knnlet("teach", tmp_path / "rows.csv", *options, "-p", board.url)
        if result.exit_code:
            break
        model.room = 60 * batch_number
        for row in rows:
            model.learn(row, "x")
    assert (result.exit_code, model.n_learned > 0) == (3, True)
    assert "out of flash" in result.stderr
    with disk.connect() as board:
        assert board.pull().to_bytes() == model.to_bytes()
    with disk.open_filesystem() as filesystem:  # the failed save has released its space
        filesystem.write_files({"log.csv": bytes(8000)})


@pytest.mark.parametrize("header", ["", "sepal length,sepal width,petal length,petal width,kind\n"])
def test_inferred_label_column_conflicts_with_as_option(
    header, iris, knnlet, get_error_message, board, board_root, tmp_path
):
    (tmp_path / "new.csv").write_text(f"{header}9,5,8,3,pear\n9,5,8,4,pear\n1,1,1,1,plum\n")
    assert "may hold labels" in get_error_message(
        2, "teach", "new.csv", "--as", "pear", "-p", board
    )
    assert knnlet("teach", "new.csv", "-p", board).exit_code == 0
    assert load(board_root / "iris.knn").learned()[1] == ["pear", "pear", "plum"]


def test_pull_keeps_file_with_other_learned_rows(iris, knnlet, get_error_message, board, tmp_path):
    (tmp_path / "only.knn").write_bytes(content := learn_rows(iris))
    assert "32 learned rows" in get_error_message(2, "pull", "-o", "only.knn", "-p", board)
    assert (tmp_path / "only.knn").read_bytes() == content
    knnlet("teach", "rows.csv", "-p", board)
    assert knnlet("pull", "-o", "only.knn", "-p", board).exit_code == 0


def test_teach_and_pull_fail_on_blank_board(get_error_message, board):
    for command in ("teach", "1,2"), ("pull", "-o", "never.knn"):
        assert "starts blank" in get_error_message(2, *command, "-p", "virtual")
        assert "holds no model" in get_error_message(3, *command, "-p", board)


def test_teach_refuses_classes_that_saturation_merges(iris, knnlet, get_error_message, board):
    def format_rows(value):
        return "".join(f"{value + offset},3,4,1\n" for offset in range(5))

    Path("far.csv").write_text(format_rows(500))
    Path("farther.csv").write_text(format_rows(900))
    assert knnlet("teach", "far.csv", "--as", "far", "-p", board).exit_code == 0
    message = get_error_message(2, "teach", "farther.csv", "--as", "farther", "-p", board)
    assert "'farther' would be predicted as 'far'" in message
    assert "farther" not in knnlet("forget", "--list", "-p", board).stdout


def test_slow_save_is_not_interrupted(iris, knnlet, board, board_root, set_timeouts):
    (board_root / "boot.py").write_text(
        "import time\nfrom knnlet_device import saving\nreplace_file = saving.replace_file\n"
        "saving.replace_file = lambda *arguments: time.sleep(1.5) or replace_file(*arguments)"
    )
    set_timeouts(frame_s=(1,))
    assert knnlet("teach", "9,5,8,3", "--as", "giant", "-p", board).exit_code == 0
    assert load(board_root / "iris.knn").n_learned == 1
