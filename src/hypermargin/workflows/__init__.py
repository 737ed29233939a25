"""End-to-end workflows, each returning a result object."""
