"""Compression of a table to a byte budget, as a learned projection and a few prototypes."""
