"""Several policies on the same episodes. `comparison.compare` is the way in."""
