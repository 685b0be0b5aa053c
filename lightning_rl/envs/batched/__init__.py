"""Envs as one batch, whatever steps them."""
