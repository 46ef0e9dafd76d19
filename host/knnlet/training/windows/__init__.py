"""Models of sensor streams: windows, their features, and one-off gestures."""
