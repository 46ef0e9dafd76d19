"""Simulated boards. Each is a context manager that yields a pyserial URL."""
