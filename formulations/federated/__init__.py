"""Federated learning with incentives: wages, scoring, and who holds which data."""
