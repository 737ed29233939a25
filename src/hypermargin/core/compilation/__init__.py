"""Compiled kernels: their decorator and cache, SIMD vectors, and their translation for a GPU."""
