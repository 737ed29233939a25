"""Validation of predicted risks of one event, as TRIPOD+AI asks for it."""
