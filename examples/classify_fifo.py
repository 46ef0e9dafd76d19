"""Classify an MPU-6050's readings in blocks, so that the Pico sleeps while the FIFO fills."""

from array import array

from machine import I2C, Pin
from mpu6050 import MPU6050

import knnlet_device

model = knnlet_device.load("gestures.knn")
sensor = MPU6050(I2C(0, sda=Pin(4), scl=Pin(5)))
block = array("h", [0, 0, 0] * min(model.hop, 32))  # completes at most one window

while True:
    if not sensor.read_into(block):
        model.reset()
        print("readings were lost")
    index = model.push_block(block)
    if index is not None:
        print(model.labels[index])
