"""The verbs: solve, bound, verify, compare and export."""
