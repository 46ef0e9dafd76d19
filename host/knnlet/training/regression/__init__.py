"""Building and evaluating regression models."""
