"""The methods for event histories."""
