"""Serve iris.knn over serial while another asyncio task blinks the Pico's LED."""

import asyncio

from machine import Pin

import knnlet_device

model = knnlet_device.load("iris.knn")


async def blink_led() -> None:
    led = Pin("LED", Pin.OUT)
    while True:
        led.toggle()
        await asyncio.sleep_ms(250)


async def run_tasks() -> None:
    await asyncio.gather(knnlet_device.serve_async(model), blink_led())


asyncio.run(run_tasks())
