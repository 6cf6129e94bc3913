"""Estimators for person-period data."""
