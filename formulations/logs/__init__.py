"""Logs of past bids, and the rules under which they were made."""
