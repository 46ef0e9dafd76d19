"""Blink the Pico's LED on a wave. Hold the button during a new movement, and that blinks it too."""

from array import array

from machine import I2C, Pin
from mpu6050 import MPU6050

import knnlet_device

NEW_LABEL = "mine"
BLINK_LABELS = "wave", NEW_LABEL

model = knnlet_device.load("gestures.knn")
sensor = MPU6050(I2C(0, sda=Pin(4), scl=Pin(5)))
button = Pin(15, Pin.IN, Pin.PULL_UP)  # between GP15 and ground
led = Pin("LED", Pin.OUT)
reading = array("h", [0, 0, 0])
was_pressed, blink_countdown = False, 0  # in readings

while True:
    is_continuous = sensor.read_into(reading)
    is_pressed = not button.value()
    if not is_continuous or (is_pressed and not was_pressed):
        model.reset()  # so that no window spans a gap, or starts before the press
    was_pressed = is_pressed

    index = model.push(reading)
    if index is not None and is_pressed:
        model.learn(NEW_LABEL)
        print("learned window", model.n_learned)
    elif index is not None:
        print(model.labels[index])
        blink_countdown = model.window_length if model.labels[index] in BLINK_LABELS else 0
    if model.has_unsaved_rows and not is_pressed:
        model.save()
        print("saved")

    blink_countdown = max(blink_countdown - 1, 0)
    led.value(blink_countdown // 8 % 2)
