"""What solve and compare return for a bid log."""
