"""A double auction is solved, and its optimum set beside the auction."""

from mechopt.api.markets.trade_comparison import compare as compare
from mechopt.api.markets.trades import SOLVERS as SOLVERS
from mechopt.api.markets.trades import solve as solve
