"""Distributions of values and budgets."""
