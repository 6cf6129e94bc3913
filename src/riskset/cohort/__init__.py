"""The risk sets of each design."""
