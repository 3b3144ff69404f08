"""Every verb applies to an auction."""

from mechopt.api.auctions.bound import bound as bound
from mechopt.api.auctions.compare import compare as compare
from mechopt.api.auctions.export import export as export
from mechopt.api.auctions.solve import solve as solve
from mechopt.api.auctions.solvers import SOLVERS as SOLVERS
from mechopt.api.auctions.verify import verify as verify
