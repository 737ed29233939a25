"""The SVM dual solvers."""
