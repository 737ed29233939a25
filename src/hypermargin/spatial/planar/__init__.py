"""Compiled image operations on planar arrays, where each SIMD lane or GPU thread is a pixel."""
