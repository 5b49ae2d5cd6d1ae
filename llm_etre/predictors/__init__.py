"""The protocol that every predictor follows, and the one factory that opens them."""
