"""Workflows on tables."""
