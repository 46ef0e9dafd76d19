"""No link fault causes a wrong prediction or a hang."""

import numpy as np
import pytest
import serial

from array_models import fit_model
from faulty_link import FAULTS, FaultyLink
from knnlet import connect
from knnlet.board.transport.repl import Repl
from knnlet.model import load
from knnlet.model.probes import generate_probe_samples
from knnlet.training.options import Options

pytestmark = pytest.mark.usefixtures("micropython", "short_timeouts")

ESP32_BUFFER_BYTES = 260


def build_wide_model(feature_count):
    X = np.random.default_rng(0).integers(0, 256, (12, feature_count)).astype(float)
    names = [f"x{index}" for index in range(feature_count)]
    return fit_model(X, np.array(["a", "b"] * 6), Options(k=3), feature_names=names)


def verify_with_faults(url, model, count, delay_s):
    events = {count // 2 + 50: FaultyLink.reset_board}
    with FaultyLink(url, 0.01, ESP32_BUFFER_BYTES, events, delay_s) as link:
        with connect(link.url) as board:
            result = board.verify(model, count=count)
        print(f"{count} samples in {link.host_line_count} lines; {dict(link.faults)}")
    assert result.matching == count
    assert link.faults.keys() == {*FAULTS, "reset"}


def test_verify_survives_faults_and_reset(flash_model, model_file, board, is_long_run):
    flash_model(model_file("iris"))
    count, delay_s = (10_000, 0.3) if is_long_run else (2000, 0.03)
    verify_with_faults(board, load(model_file("iris")), count, delay_s)


def test_multi_frame_samples_survive_faults_and_reset(board, is_long_run, set_timeouts):
    """A sample takes 14 frames, so the default timeouts would add up to ten minutes."""
    set_timeouts(frame_s=(0.02, 0.05, 0.1, 0.2, 0.4, 1))
    model = build_wide_model(784)
    with connect(board) as connection:
        connection.flash(model)
    verify_with_faults(board, model, 10_000 if is_long_run else 150, 0.03)


def test_flash_survives_reset_on_port_open(knnlet, model_file, board):
    with FaultyLink(board, events={1: lambda link: link.simulate_boot(0.8)}) as link:
        result = knnlet("flash", model_file("iris"), "-p", link.url)
    assert result.exit_code == 0, result.output
    assert link.faults["dropped input"] > 1


def test_verify_survives_dropped_output(flash_model, knnlet, model_file, board):
    flash_model(model_file("iris"))
    with FaultyLink(board, events={100: lambda link: link.drop_output(0.5)}) as link:
        assert "500/500" in knnlet("verify", model_file("iris"), "-p", link.url).stdout
    assert link.faults["dropped output"]


def test_unresponsive_board_raises_error(
    flash_model, get_error_message, model_file, board, set_timeouts
):
    flash_model(model_file("iris"))
    set_timeouts(interrupt_s=(0.2, 0.5))
    with FaultyLink(board, events={100: lambda link: link.drop_output(600)}) as link:
        assert "cable" in get_error_message(3, "verify", model_file("iris"), "-p", link.url)


def test_flash_survives_faults_and_reset(knnlet, model_file, board, board_root, is_long_run):
    for seed in range(20 if is_long_run else 2):
        for module in board_root.glob("**/*.mpy"):
            module.unlink()
        path = model_file(("iris", "wine")[seed % 2])
        events = {40 + 11 * seed: FaultyLink.reset_board}
        with FaultyLink(board, 0.01, ESP32_BUFFER_BYTES, events, seed=seed) as link:
            result = knnlet("flash", path, "-p", link.url)
        assert result.exit_code == 0, result.output
        assert link.faults["reset"] == 1
        assert (board_root / path.name).read_bytes() == path.read_bytes()


def test_widest_samples_and_flash_never_overflow_esp32_buffer(board, set_timeouts):
    set_timeouts(frame_s=(10,), chunk_s=(10,))  # an early retransmission would be a second line
    model = build_wide_model(1024)
    raw = np.concatenate(
        [generate_probe_samples(model, 12), np.full((1, 1024), -(2**31), dtype=np.int32)]
    )
    with FaultyLink(board, buffer_bytes=ESP32_BUFFER_BYTES) as link:
        with connect(link.url) as connection:
            connection.flash(model)
            assert connection.verify_rows(raw).matching == 13
        assert link.overflowed_bytes == 0
        with serial.Serial(link.url, timeout=5) as port:  # the buffer does drop the excess
            port.write(b"1" * 1000)
            port.read_until(b"1" * 200)
        assert link.overflowed_bytes >= 1000 - ESP32_BUFFER_BYTES


def test_unusable_link_is_error_not_mismatch(
    flash_model, get_error_message, model_file, board, set_timeouts
):
    flash_model(model_file("iris"))
    set_timeouts(
        interrupt_s=(0.1,) * 5, frame_s=(0.1, 0.2), boot_s=(0.2, 0.5), call_s=(0.1, 0.2, 0.3)
    )
    with FaultyLink(board, events={60: lambda link: setattr(link, "fault_rate", 1)}) as link:
        assert "cable" in get_error_message(
            3, "verify", model_file("iris"), "-n", 5000, "-p", link.url
        )


def test_disconnect_raises_error(flash_model, get_error_message, model_file, board):
    flash_model(model_file("iris"))
    with FaultyLink(board, events={100: FaultyLink.disconnect}) as link:
        assert "lost the link" in get_error_message(3, "verify", model_file("iris"), "-p", link.url)


def test_usb_port_is_reopened_under_new_name(
    flash_model, knnlet, add_usb_port, model_file, board, tmp_path
):
    flash_model(model_file("iris"))

    def rename_port(link):
        link.disconnect()
        port.device = board

    with FaultyLink(board, events={100: rename_port}) as link:
        port = add_usb_port(link.url)
        port.serial_number = "e6614c311b"
        by_id = tmp_path / "usb-MicroPython_Board_e6614c311b"
        by_id.symlink_to(link.url)
        assert "500/500" in knnlet("verify", model_file("iris"), "-p", by_id).stdout


def test_disconnect_during_flash_leaves_working_model(
    knnlet, flash_model, model_file, board, board_root, open_terminal, is_long_run
):
    def flash_all_files(events):
        flash_model(model_file("iris"))
        (board_root / "wine.knn").unlink(missing_ok=True)
        (board_root / "lib/knnlet_device/from_an_older_version.mpy").touch()
        with FaultyLink(board, events=events) as link:
            exit_code = knnlet("flash", model_file("wine"), "-p", link.url).exit_code
        return exit_code, link.host_line_count

    lines = flash_all_files({})[1]
    for cut in np.linspace(lines - 12, 10, 120 if is_long_run else 4, dtype=int):
        assert flash_all_files({cut: FaultyLink.disconnect})[0] == 3
        with Repl(board):  # closing it restarts the board
            pass
        with open_terminal(board) as terminal:
            reply = terminal.send(b"5.1,3.5,1.4,0.2\r", expect=b"\r\n")
            assert reply.endswith((b"setosa\r\n", b"expected 13 values, got 4\r\n")), cut
    flash_model(model_file("wine"))
    assert {path.name for path in board_root.iterdir()} == {
        "lib",
        "main.py",
        "iris.knn",
        "wine.knn",
    }
