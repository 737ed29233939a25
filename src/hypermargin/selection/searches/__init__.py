"""Searches over subsets of features."""
