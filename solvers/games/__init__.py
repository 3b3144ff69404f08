"""Equilibria of stage games and of repeated games."""
