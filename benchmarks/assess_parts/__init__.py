"""The tasks of assess.py."""
