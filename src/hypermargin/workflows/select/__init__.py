"""The feature selection workflow, for scenes and tables."""
