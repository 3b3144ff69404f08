"""A module for each kind of problem file, named after it, with a function `read(document, path)`."""
