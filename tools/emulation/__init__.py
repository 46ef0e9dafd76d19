"""Running and timing code on the emulated Pico."""
