"""The timelines of many documents as one list of events."""
