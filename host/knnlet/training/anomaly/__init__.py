"""Anomaly models: scaling, stored rows and a calibrated threshold, from normal rows alone."""
