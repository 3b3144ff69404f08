"""How near the iterative double auction gets on badly scaled markets: python -m benchmarks.auction_rounds"""

import mechopt as mo
from tests.support.markets import random_market

MARKETS = 1000

if __name__ == "__main__":
    solutions = [mo.solve(random_market(seed, 6, limits=seed % 2), "iterative") for seed in range(MARKETS)]
    print(f"converged: {sum(solution.status == 'converged' for solution in solutions)} of {MARKETS}")
    print(f"most rounds: {max(solution.rounds for solution in solutions)}")
    print(f"worst gap: {max(solution.gap for solution in solutions):.1e}")
