"""Files, tables, settings, hashing and progress: plumbing that knows nothing of events."""
