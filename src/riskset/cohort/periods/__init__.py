"""Risk sets and regime paths of person-period data."""
