"""The study file: YAML with line numbers, and a pydantic model for each design."""
