"""Compute, plot and render the HTML report."""
