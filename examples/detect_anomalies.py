"""Turn on the LED for strange ADC readings. While the button is held, readings are learned."""

import time
from array import array

from machine import ADC, Pin

import knnlet_device

model = knnlet_device.load("sensor.knn")
sensors = [ADC(26), ADC(27), ADC(28)]
button = Pin(15, Pin.IN, Pin.PULL_UP)  # between GP15 and ground
led = Pin("LED", Pin.OUT)
sample = array("i", [0] * len(sensors))
last_index = None

while True:
    for column, sensor in enumerate(sensors):
        sample[column] = sensor.read_u16()
    index = model.predict(sample)  # 0 is normal, and 1 is an anomaly
    led.value(index)
    if index != last_index:
        print(model.labels[index], model.score)
        last_index = index

    if not button.value():
        if not model.saturated:  # learn would raise ValueError
            model.learn(sample)
    elif model.has_unsaved_rows:
        model.save()
        print("saved; the threshold is", model.threshold)
    time.sleep_ms(50)
