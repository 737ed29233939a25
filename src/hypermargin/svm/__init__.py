"""Kernels, solvers, multiclass strategies, probability calibration and hyperparameter tuning."""
