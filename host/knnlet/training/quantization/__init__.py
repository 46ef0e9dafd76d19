"""Conversion of a floating-point feature transform to an integer encoder."""
