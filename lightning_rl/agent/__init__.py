"""The base of every algorithm, and its three families."""
