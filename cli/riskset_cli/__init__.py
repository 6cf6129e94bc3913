"""The riskset command."""
