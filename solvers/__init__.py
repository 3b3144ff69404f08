"""How a problem is solved, bounded and audited."""
