"""Findings, and the rules that produce them."""
