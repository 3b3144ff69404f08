"""Clearing two-sided markets, and auditing the result."""
