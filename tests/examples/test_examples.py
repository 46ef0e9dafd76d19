"""The examples on the emulated Pico, with simulated ADC and button inputs."""

import asyncio

import numpy as np
import pytest

from array_models import fit_model
from example_pico import LED_PIN
from knnlet.firmware import build_firmware_files
from knnlet.tables.printed_lines import parse_line
from knnlet.training.options import Options

DARK, BRIGHT, NEW_CLASS = (300, 400, 350), (3000, 2800, 3100), (3900, 100, 2000)  # 12-bit ADC


def test_print_readings_output_is_parsed_by_capture(create_pico):
    async def run_example():
        pico = create_pico("print_readings.py", {})
        pico.set_adc(NEW_CLASS)
        async with pico.device:
            await pico.read_line()  # the first line may be truncated
            return await pico.read_line()

    readings = parse_line(asyncio.run(run_example())).readings
    assert [int(reading.value) >> 4 for reading in readings] == list(NEW_CLASS)


@pytest.mark.long
def test_button_learns_a_class_that_turns_on_the_led_and_survives_reset(create_pico):
    noise = np.random.default_rng(0).integers(0, 900, (40, 3))
    X = np.repeat([DARK, BRIGHT], 20, axis=0) * 16 + noise
    model = fit_model(X, np.repeat(["dark", "bright"], 20), Options())
    files = build_firmware_files("armv6m") | {"sensor.knn": model.to_bytes()}

    async def run_example():
        pico = create_pico("learn_on_button.py", files)

        async def read_output(adc_counts):
            pico.set_adc(adc_counts)
            return await pico.read_line(), pico.pins[LED_PIN].output_value

        pico.set_adc(DARK)
        async with pico.device:
            assert await read_output(DARK) == ("dark", False)
            assert await read_output(NEW_CLASS) == ("bright", False)
            for rows_needed in (2, 1, 0):
                assert await pico.press_button() == f"learned; {rows_needed} more needed"
            assert await read_output(NEW_CLASS) == ("mine", True)
            assert await read_output(BRIGHT) == ("bright", False)
            await pico.device.ahard_reset()
            assert await read_output(BRIGHT) == ("bright", False)
            assert await read_output(NEW_CLASS) == ("mine", True)

    asyncio.run(run_example())


@pytest.mark.long
def test_led_blinks_while_a_typed_line_is_incomplete(create_pico, model_file):
    files = build_firmware_files("armv6m") | {"iris.knn": model_file("iris").read_bytes()}

    async def run_example():
        pico = create_pico("serve_with_tasks.py", files)

        async with pico.device, asyncio.timeout(600):
            for is_led_on, text in (True, b"5.1,3.5,"), (False, b"1.4,0.2\r"):
                while pico.pins[LED_PIN].output_value != is_led_on:
                    await asyncio.sleep(0.005)
                for byte in text:
                    pico.device.cdc.send_serial_byte(byte)
            return [await pico.read_line() for _ in range(2)]

    assert asyncio.run(run_example()) == ["5.1,3.5,1.4,0.2", "setosa"]
