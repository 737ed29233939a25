"""Shared infrastructure: errors, validation, text, threads, devices, compilation and windows."""
