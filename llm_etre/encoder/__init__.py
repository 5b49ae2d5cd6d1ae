"""The fine-tuned encoder (sections 3 and 4)."""
