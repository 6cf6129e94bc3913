"""Expressions and formulas: their grammar, their timing and their compilation to polars."""
