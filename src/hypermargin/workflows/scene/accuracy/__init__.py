"""The accuracy of a map: on test labels, by held-out estimate, and the audit of its labels."""
