"""Games in strategic form, their repetition, strategies as automata, and the equilibrium programs."""
