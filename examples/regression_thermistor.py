"""Print the temperature of a thermistor on GP26, from a model of its calibration table."""

import time

from machine import ADC

import knnlet_device

model = knnlet_device.load("ntc.knn")
sensor = ADC(26)
while True:
    (celsius,) = model.predict_values([sensor.read_u16()])
    print("%.2f C" % celsius)
    time.sleep(1)
