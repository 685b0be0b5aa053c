"""Returns of the shipped configs, at the last and the best checkpoint."""
