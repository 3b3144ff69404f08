"""A module for each kind of problem, named after it, whose functions are the verbs that apply to it."""
