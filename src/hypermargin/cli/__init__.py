"""The command line: one module per command, which parses, calls a workflow and prints."""
