"""Federated training, the rules that choose its nodes, and the wage as a solved model."""
