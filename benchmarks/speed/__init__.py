"""Steps a second against other libraries, and the floor that none can go under."""
