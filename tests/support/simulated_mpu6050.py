"""An MPU-6050 on an emulated Pico's I2C0, with the registers of the accelerometer's FIFO."""

import numpy as np

ADDRESS, FIFO_SIZE = 0x68, 1024
SMPLRT_DIV, CONFIG, ACCEL_CONFIG, FIFO_EN = 0x19, 0x1A, 0x1C, 0x23
USER_CTRL, PWR_MGMT_1, FIFO_COUNT_H, FIFO_COUNT_L, FIFO_R_W = 0x6A, 0x6B, 0x72, 0x73, 0x74


class SimulatedMPU6050:
    """Samples `acceleration`, (readings, 3) in g, cyclically and in emulated time.

    It samples early to keep `min_queued_count` readings in the FIFO, as emulating a wait is slow.
    """

    def __init__(self, device, acceleration, min_queued_count=32):
        self.acceleration, self._min_fifo_size = acceleration, 6 * min_queued_count
        self.history = []  # the raw readings since the last FIFO reset
        self._clock, self._bus = device.simulator.clock, device.mcu.i2c[0]
        self._registers, self._fifo = bytearray(128), bytearray()
        self._registers[PWR_MGMT_1] = 0x40  # asleep
        self._register, self._expects_register, self._last_sample_ns = 0, False, 0
        self._bus.on_connect = self._accept_connection
        self._bus.on_write_byte, self._bus.on_read_byte = self._write_byte, self._read_byte

    @property
    def sample_rate(self):
        base_rate = 1000 if 1 <= self._registers[CONFIG] & 7 <= 6 else 8000
        return base_rate / (1 + self._registers[SMPLRT_DIV])

    def skip_time(self, seconds):
        """Sample for `seconds` more, as if the board's program had stalled for that long."""
        self._last_sample_ns -= seconds * 1e9

    def _accept_connection(self, address, _mode):
        self._update_fifo()
        self._expects_register = True
        self._bus.complete_connect(address == ADDRESS)

    def _update_fifo(self):
        registers = self._registers
        period_ns = 1e9 / self.sample_rate
        is_enabled = registers[FIFO_EN] & 0x08 and registers[USER_CTRL] & 0x40
        if registers[PWR_MGMT_1] & 0x40 or not is_enabled:
            self._last_sample_ns = self._clock.nanos
            return
        due_count = int((self._clock.nanos - self._last_sample_ns) // period_ns)
        self._last_sample_ns += due_count * period_ns
        for _ in range(max(due_count, (self._min_fifo_size - len(self._fifo)) // 6)):
            counts_per_g = 16384 >> (registers[ACCEL_CONFIG] >> 3 & 3)
            values = self.acceleration[len(self.history) % len(self.acceleration)] * counts_per_g
            reading = np.rint(values).clip(-32768, 32767).astype(">i2")
            self.history.append(reading.tolist())
            self._fifo = (self._fifo + reading.tobytes())[-FIFO_SIZE:]
        registers[FIFO_COUNT_H : FIFO_COUNT_L + 1] = len(self._fifo).to_bytes(2)

    def _write_byte(self, value):
        if self._expects_register:
            self._register, self._expects_register = value, False
        else:
            if self._register == USER_CTRL and value & 0x44 == 0x04:  # a reset, while disabled
                self._fifo.clear()
                self.history.clear()
                self._registers[FIFO_COUNT_H : FIFO_COUNT_L + 1] = 0, 0
            self._registers[self._register] = value
            self._register += 1
        self._bus.complete_write(True)

    def _read_byte(self, _ack):
        if self._register == FIFO_R_W:
            value = self._fifo.pop(0)
        else:
            value = self._registers[self._register]
            self._register += 1
        self._bus.complete_read(value)
