"""The model file: its archive, value encoding, schema and migrations."""
