"""The scikit-learn estimator, and conversion from fitted pipelines."""
