"""The MPU-6050 examples on the emulated Pico, with a simulated sensor and generated motion."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from example_pico import BUTTON_PIN, EXAMPLES_DIRECTORY, LED_PIN
from knnlet.firmware import build_firmware_files
from knnlet.tables.motion import generate_motion
from knnlet.tables.printed_lines import parse_line
from knnlet.training.options import Options
from knnlet.training.windows.builder import build_window_model
from simulated_mpu6050 import SimulatedMPU6050

COUNTS_PER_G = 4096
DRIVER_FILES = {"mpu6050.py": (EXAMPLES_DIRECTORY / "mpu6050.py").read_bytes()}


def generate_movement(label):
    """Return a recording of `label`, in g, that the model was not trained on."""
    table = generate_motion(seed=1)
    return table.X[table.groups == table.groups[table.y == label][0]]


@pytest.fixture(scope="module")
def model():
    """A model of every generated movement but "shake"."""
    table = generate_motion()
    names = "X", "y", "row_numbers", "groups", "recordings", "clock"
    table = replace(table, **{name: getattr(table, name)[table.y != "shake"] for name in names})
    table = replace(table, X=np.rint(table.X * COUNTS_PER_G))
    return build_window_model(table, Options(window=128)).model


@pytest.fixture(scope="module")
def board_files(model):
    return build_firmware_files("armv6m") | DRIVER_FILES | {"gestures.knn": model.to_bytes()}


def test_printed_acceleration_is_sampled_at_100_hz_and_shows_an_overflow(create_pico):
    acceleration = np.array([[-9, 9, 1], [-0.5, 128 / COUNTS_PER_G, -1 / COUNTS_PER_G]])

    async def run_example():
        pico = create_pico("print_acceleration.py", DRIVER_FILES)
        sensor = SimulatedMPU6050(pico.device, acceleration, min_queued_count=0)
        async with pico.device:
            lines = [await pico.read_line() for _ in range(6)][1:]
            sensor.skip_time(2)
            assert sensor.sample_rate == 100
            return lines + [await pico.read_line() for _ in range(4)]

    lines = [parse_line(line).readings for line in asyncio.run(run_example())]
    assert [reading.name for reading in lines[0]] == ["time_ms", "ax", "ay", "az"]
    rows = np.array([[int(reading.value) for reading in line] for line in lines])
    assert sorted(np.diff(rows[:, 0])) == [10] * 7 + [1670]
    expected = [[-32768, 32767, 4096], [-2048, 128, -1]] * 3
    assert rows[:5, 1:].tolist() in (expected[:-1], expected[1:])


@pytest.mark.long
def test_missing_sensor_is_named(create_pico):
    async def run_example():
        pico = create_pico("print_acceleration.py", DRIVER_FILES)
        async with pico.device:
            while "Error" not in (line := await pico.read_line()):
                pass
            return line

    assert "no MPU-6050 at I2C address 0x68" in asyncio.run(run_example())


@pytest.mark.long
def test_fifo_blocks_give_the_hosts_labels_after_an_overflow(create_pico, board_files, model):
    acceleration = np.vstack([generate_movement(label)[:128] for label in ("wave", "circle")])

    async def run_example():
        pico = create_pico("classify_fifo.py", board_files)
        sensor = SimulatedMPU6050(pico.device, acceleration)
        async with pico.device:
            assert await pico.read_line() == "wave"
            sensor.skip_time(2)
            while await pico.read_line() != "readings were lost":
                pass
            return [await pico.read_line() for _ in range(3)], sensor.history[:256]

    labels, readings = asyncio.run(run_example())
    assert labels == model.predict_stream(readings)[1].tolist()
    assert labels[::2] == ["wave", "circle"]


@pytest.mark.long
def test_led_blinks_on_a_wave_and_on_a_learned_movement(create_pico, board_files):
    async def run_example():
        pico = create_pico("blink_on_gesture.py", board_files)
        sensor, led_changes = SimulatedMPU6050(pico.device, generate_movement("idle")), []
        pico.pins[LED_PIN].add_listener(lambda state, _: led_changes.append(state))

        async def observe_movement(label):
            """Return the label of a window that holds only `label`, and whether the LED blinks."""
            sensor.acceleration = generate_movement(label)
            for _ in range(3):
                await pico.read_line()
            led_changes.clear()
            return await pico.read_line(), len(led_changes) >= 4

        async with pico.device:
            assert await observe_movement("wave") == ("wave", True)
            assert await observe_movement("idle") == ("idle", False)
            sensor.acceleration = generate_movement("shake")
            pico.pins[BUTTON_PIN].set_input_value(False)
            while await pico.read_line() != "learned window 4":
                pass
            pico.pins[BUTTON_PIN].release_input()
            assert await pico.read_line() == "saved"
            await pico.device.ahard_reset()
            assert await observe_movement("shake") == ("mine", True)
            assert await observe_movement("circle") == ("circle", False)

    asyncio.run(run_example())
