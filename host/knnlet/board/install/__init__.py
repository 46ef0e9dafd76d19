"""Copying the firmware and models to and from a board's filesystem."""
