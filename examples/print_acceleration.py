"""Print an MPU-6050's acceleration with a timestamp at 100 Hz, for `knnlet capture`."""

from array import array

from machine import I2C, Pin
from mpu6050 import MPU6050

PERIOD_MS = 10
FIFO_READINGS = 166  # the least that an overflow discards

sensor = MPU6050(I2C(0, sda=Pin(4), scl=Pin(5)), 1000 // PERIOD_MS)
reading = array("h", [0, 0, 0])
time_ms = 0  # of sampling, not of printing; `capture` reports a jump as dropped readings

while True:
    if not sensor.read_into(reading):
        time_ms += FIFO_READINGS * PERIOD_MS
    print("time_ms=%d ax=%d ay=%d az=%d" % (time_ms, reading[0], reading[1], reading[2]))
    time_ms += PERIOD_MS
