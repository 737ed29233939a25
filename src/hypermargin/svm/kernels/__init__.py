"""Kernel functions, and the kernel values that solvers and predictions use."""
