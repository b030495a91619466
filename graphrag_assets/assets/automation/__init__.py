"""The sensors and the schedule."""
