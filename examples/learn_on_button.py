"""Classify the Pico's ADC pins. A button press learns a new class, which turns on the LED."""

import time
from array import array

from machine import ADC, Pin

import knnlet_device

NEW_LABEL = "mine"

model = knnlet_device.load("sensor.knn")
sensors = [ADC(26), ADC(27), ADC(28)]
button = Pin(15, Pin.IN, Pin.PULL_UP)  # between GP15 and ground
led = Pin("LED", Pin.OUT)
sample = array("i", [0] * len(sensors))
was_pressed, last_label = False, ""

while True:
    is_pressed = not button.value()
    for column, sensor in enumerate(sensors):
        sample[column] = sensor.read_u16()

    if is_pressed and not was_pressed:
        rows_needed = model.learn(sample, NEW_LABEL)
        model.save()
        print("learned;", rows_needed, "more needed")
    was_pressed = is_pressed

    label = model.labels[model.predict(sample)]
    led.value(label == NEW_LABEL)
    if label != last_label:
        print(label)
        last_label = label
    time.sleep_ms(50)  # debounces the button
