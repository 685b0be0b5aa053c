"""The tasks of `benchmarks/defaults.py`, and how each library learns them."""
