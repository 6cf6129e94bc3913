"""Formulas turned into design matrices, and regressions summed over parts."""
