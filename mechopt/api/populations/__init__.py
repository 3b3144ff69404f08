"""The verbs of evolutionary games, and their results."""
