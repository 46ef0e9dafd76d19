"""A minimal MPU-6050 driver: raw acceleration from the sensor's FIFO, at 4,096 counts per g."""

import time
from array import array

from machine import I2C
from micropython import const

_SMPLRT_DIV = const(0x19)
_CONFIG = const(0x1A)
_ACCEL_CONFIG = const(0x1C)
_FIFO_EN = const(0x23)
_USER_CTRL = const(0x6A)
_PWR_MGMT_1 = const(0x6B)
_FIFO_COUNT = const(0x72)
_FIFO_R_W = const(0x74)

_MAX_FIFO_BYTES = const(1000)  # of 1,024; a fuller FIFO may overflow before it is read


class MPU6050:
    """Samples at `sample_rate` Hz, which must be a divisor of 1,000 and at least 4."""

    def __init__(self, i2c: I2C, sample_rate: int = 100, address: int = 0x68) -> None:
        if sample_rate < 4 or 1000 % sample_rate:
            raise ValueError("sample_rate must divide 1000 and be at least 4; got %d" % sample_rate)
        self._i2c, self._address, self._count_buffer = i2c, address, bytearray(2)
        self._period_ms = 1000 // sample_rate
        try:
            self._write_register(_PWR_MGMT_1, 0x01)  # wake up, on the gyroscope's clock
        except OSError:
            raise OSError("no MPU-6050 at I2C address 0x%02x. Check the wiring." % address)
        time.sleep_ms(100)  # for the clock to settle
        self._write_register(_CONFIG, 0x03)  # a 44 Hz low-pass filter, and a base rate of 1 kHz
        self._write_register(_SMPLRT_DIV, self._period_ms - 1)
        self._write_register(_ACCEL_CONFIG, 0x10)  # a range of +-8 g
        self._write_register(_FIFO_EN, 0x08)  # the accelerometer only
        self._reset_fifo()

    def read_into(self, values: array) -> bool:
        """Wait for the next readings, and fill the array("h") `values` with x, y, z, x, y, z, ...

        `values` holds up to 100 readings. Return False if earlier readings were lost to a FIFO
        overflow. Nothing is allocated otherwise.
        """
        if len(values) % 3 or len(values) > 300:
            raise ValueError("values must hold up to 100 readings of 3; got %d" % len(values))
        is_continuous, count = True, self._count_buffer
        while True:
            self._i2c.readfrom_mem_into(self._address, _FIFO_COUNT, count)
            byte_count = count[0] << 8 | count[1]
            if byte_count > _MAX_FIFO_BYTES:  # an overflow also misaligns the axes
                self._reset_fifo()
                is_continuous = False
            elif byte_count >= 2 * len(values):
                break
            time.sleep_ms(self._period_ms)
        self._i2c.readfrom_mem_into(self._address, _FIFO_R_W, values)
        for index in range(len(values)):  # from big-endian
            value = values[index]
            values[index] = (((value & 0xFF) << 8 | value >> 8 & 0xFF) ^ 0x8000) - 0x8000
        return is_continuous

    def _reset_fifo(self) -> None:
        for value in 0x00, 0x04, 0x40:  # disable, reset, enable
            self._write_register(_USER_CTRL, value)

    def _write_register(self, register: int, value: int) -> None:
        self._i2c.writeto_mem(self._address, register, bytes([value]))
