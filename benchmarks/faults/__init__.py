"""Runs that are killed, or meet a full disk, a failing env, a bad checkpoint or a second run."""
