"""Plots, tables and pages of the scene workflows."""
