"""A server reads whole documents, a passage at a time."""
