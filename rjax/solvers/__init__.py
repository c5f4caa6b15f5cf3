"""The few iterations that all methods share."""
