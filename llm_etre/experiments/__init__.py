"""Experiment files, their grids, and the folders that runs write."""
