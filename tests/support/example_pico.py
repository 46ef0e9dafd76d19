"""An emulated Pico that runs a program of examples/."""

import asyncio
from pathlib import Path

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
BUTTON_PIN, LED_PIN = 15, 25


class EmulatedPico:
    """An emulated Pico that runs an example as its main.py."""

    def __init__(self, image, directory, example, files):
        from rp2040py.boards import resolve_board_spec
        from rp2040py.device import MicroPythonDevice
        from rp2040py.utils.firmware_retrieve import MICROPYTHON

        from tools.emulation.preloaded_pico import build_littlefs_image

        filesystem_path = directory / "littlefs.img"
        filesystem_path.write_bytes(
            build_littlefs_image(files | {"main.py": (EXAMPLES_DIRECTORY / example).read_bytes()})
        )
        board = resolve_board_spec("pico", MICROPYTHON, str(image))
        self.device = MicroPythonDevice(board=board, filesystem=filesystem_path)
        self.pins = self.device.mcu.gpio
        self._output = bytearray()
        self.device.cdc.on_serial_data = self._output.extend

    def set_adc(self, adc_counts):
        self.device.mcu.adc.channel_values[:3] = adc_counts

    async def read_line(self):
        async def wait_for_newline():
            while b"\n" not in self._output:
                await asyncio.sleep(0.005)

        await asyncio.wait_for(wait_for_newline(), 120)
        line, _, self._output[:] = self._output.partition(b"\n")
        return line.decode().strip()

    async def press_button(self):
        """Hold the button until a line is printed, release it for 150 ms, and return the line."""
        self.pins[BUTTON_PIN].set_input_value(False)
        line = await self.read_line()
        self.pins[BUTTON_PIN].release_input()
        clock = self.device.simulator.clock
        deadline_ns = clock.nanos + 150e6
        while clock.nanos < deadline_ns:
            await asyncio.sleep(0.005)
        return line
