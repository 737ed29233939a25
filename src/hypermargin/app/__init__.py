"""The labelling page. Like the command line, it only calls workflows and shows their results."""
