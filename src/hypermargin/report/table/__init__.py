"""Plots, pages and workbooks of table models."""
