"""The verbs and results of wage games, round logs and federated runs."""
