"""From a log of bids to a reserve, and to what that reserve would gain."""
