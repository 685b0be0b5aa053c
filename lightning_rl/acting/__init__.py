"""Policies, and playing episodes with them."""
