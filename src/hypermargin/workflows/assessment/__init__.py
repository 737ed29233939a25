"""The `sample` and `assess` workflows."""
