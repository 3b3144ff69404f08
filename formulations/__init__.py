"""What a problem is: priors, auctions, mechanisms and their mathematical models."""
