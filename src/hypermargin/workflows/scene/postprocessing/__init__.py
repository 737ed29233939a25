"""The minimum mapping unit, and the sieve that applies it."""
