"""The saved table model: column roles, preprocessing and leakage checks."""
