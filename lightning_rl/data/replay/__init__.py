"""Stored rows, and the pipeline that makes batches of them."""
