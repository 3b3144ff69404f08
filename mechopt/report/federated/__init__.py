"""The pictures of wage games and federated training."""
