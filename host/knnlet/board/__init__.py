"""Boards: ports, flashing, the serial harness, and the boards that knnlet starts itself."""
