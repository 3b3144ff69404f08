"""Double auctions and order books."""

from mechopt.api.markets.book_comparison import BookComparison
from mechopt.api.markets.books import BookSolution
from mechopt.api.markets.trade_comparison import MarketComparison
from mechopt.api.markets.trades import MarketSolution
from mechopt.formulations.markets.book_model import BookModel
from mechopt.formulations.markets.double_auction import DoubleAuction
from mechopt.formulations.markets.order_book import OrderBook
from mechopt.formulations.markets.traders import LogUtility, PowerCost
from mechopt.formulations.markets.welfare_model import WelfareModel
from mechopt.solvers.markets.book_rules import VCG, McAfee, UniformPrice
from mechopt.solvers.markets.iterative import Iterative
from mechopt.solvers.markets.layers import ModelMarket
from mechopt.solvers.markets.optimum import Conic, Exact

__all__ = [
    "VCG",
    "BookComparison",
    "BookModel",
    "BookSolution",
    "Conic",
    "DoubleAuction",
    "Exact",
    "Iterative",
    "LogUtility",
    "MarketComparison",
    "MarketSolution",
    "McAfee",
    "ModelMarket",
    "OrderBook",
    "PowerCost",
    "UniformPrice",
    "WelfareModel",
]
