"""Stored rows, and the samplers that make batches of them."""
