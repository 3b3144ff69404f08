"""The verbs on stage games and repeated games, and their results."""
