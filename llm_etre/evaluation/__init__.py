"""Scoring stored predictions."""
