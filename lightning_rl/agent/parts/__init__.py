"""Features that an algorithm lists in `parts`."""
