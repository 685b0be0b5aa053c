"""What the subjects share: rows, training through `trials`, and judging its runs."""
