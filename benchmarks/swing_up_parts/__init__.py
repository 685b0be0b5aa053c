"""What `swing_up.py` trains on."""
