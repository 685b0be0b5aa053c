"""Callbacks that measure and draw what an agent does."""
