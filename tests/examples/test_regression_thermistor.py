"""The thermistor example on the emulated Pico, with a simulated ADC."""

import asyncio

import numpy as np
import pytest

from knnlet import KNNRegressor
from knnlet.firmware import build_firmware_files


def compute_celsius(readings):
    return 1 / (1 / 298.15 + np.log(65536 / readings - 1) / 3950) - 273.15


def test_example_prints_a_temperature_between_calibration_points(create_pico):
    readings = np.linspace(8000, 56000, 20).round()
    model = KNNRegressor().fit(readings[:, None], compute_celsius(readings)).model_
    files = build_firmware_files("armv6m") | {"ntc.knn": model.to_bytes()}

    async def run_example():
        pico = create_pico("regression_thermistor.py", files)
        pico.set_adc((2500, 0, 0))  # 12-bit counts
        async with pico.device:
            return await pico.read_line()

    celsius = float(asyncio.run(run_example()).removesuffix(" C"))
    assert celsius == pytest.approx(compute_celsius(2500 * 16), abs=0.05)
