"""Sensor products as they are downloaded, with one module for each sensor."""
