"""From plain text to a timeline: events, whether they happened, their dates, and one consistent order."""
