"""Risk sets of event histories."""
