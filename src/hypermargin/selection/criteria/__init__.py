"""Criteria that score a subset of features."""
