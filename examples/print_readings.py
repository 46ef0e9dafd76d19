"""Print the readings of the Pico's three ADC pins at 10 Hz, for `knnlet capture`."""

import time

from machine import ADC

sensors = [ADC(26), ADC(27), ADC(28)]

while True:
    print([sensor.read_u16() for sensor in sensors])
    time.sleep_ms(100)
