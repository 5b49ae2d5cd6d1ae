"""Scores, statistics and reports, from stored predictions."""
