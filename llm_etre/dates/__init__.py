"""The values of time expressions, and the normaliser that works them out."""
