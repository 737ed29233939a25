"""Metrics, sampling protocols and folds."""
