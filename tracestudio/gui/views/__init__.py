"""The views that draw a trace's events."""
