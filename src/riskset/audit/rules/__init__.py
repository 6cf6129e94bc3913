"""The rules, each beside its explanation."""
