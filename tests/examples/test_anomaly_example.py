"""The anomaly example on the emulated Pico, with simulated ADC and button inputs."""

import asyncio

import numpy as np
import pytest

from example_pico import LED_PIN
from knnlet import KNNAnomalyDetector
from knnlet.firmware import build_firmware_files

FACTORY, SITE = (1000, 1200, 900), (1500, 1200, 900)  # 12-bit ADC


@pytest.mark.long
def test_button_learns_the_site_as_normal(create_pico):
    X = np.random.default_rng(0).normal(16 * np.array(FACTORY), 200, (60, 3)).round()
    model = KNNAnomalyDetector().fit(X).model_
    files = build_firmware_files("armv6m") | {"sensor.knn": model.to_bytes()}

    async def run_example():
        pico = create_pico("detect_anomalies.py", files)

        async def read_label(adc_counts):
            pico.set_adc(adc_counts)
            return (await pico.read_line()).split()[0], pico.pins[LED_PIN].output_value

        pico.set_adc(FACTORY)
        async with pico.device:
            assert await read_label(FACTORY) == ("normal", False)
            assert await read_label(SITE) == ("anomaly", True)
            assert (await pico.press_button()).startswith("normal")
            assert (await pico.read_line()).startswith("saved")
            await pico.device.ahard_reset()
            assert await read_label(SITE) == ("normal", False)

    asyncio.run(run_example())
