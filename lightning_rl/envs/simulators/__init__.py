"""Robot simulators, each behind one adapter."""
