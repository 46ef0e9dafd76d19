"""Build fixed-point models from labeled rows."""
