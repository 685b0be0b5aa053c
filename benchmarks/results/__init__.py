"""The stored figures and docs/results.md: measure whatever is due, merge a file, or write the tables."""
