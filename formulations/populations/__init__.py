"""Evolutionary games: populations whose members copy whatever pays."""
