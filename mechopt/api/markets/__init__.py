"""What the verbs return for double auctions and order books."""
