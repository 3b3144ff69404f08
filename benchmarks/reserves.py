"""How good a bid log's reserve and interval are: python -m benchmarks.reserves [RULE ...]"""

import sys

from scipy import stats

from tests.support.logs import MARKETS, RULES, Market

LOGS = 20
HARDER = {
    "reserve, 2 to 5": lambda: Market(stats.uniform(), [2, 3, 4, 5], reserve=0.25),
    "two peaks, 2": lambda: Market(stats.rv_histogram(([3, 1], [0, 2, 9]), density=False)(), [2]),
    "reserve, 2 or 8": lambda: Market(stats.uniform(), [2, 8], reserve=0.25),
    "high reserve, 2 to 5": lambda: Market(stats.uniform(), [2, 3, 4, 5], reserve=0.4),
}


def main(rules):
    print("| market | rule | mean revenue | worst | logs under 99% | 95% intervals that cover |")
    for position, (name, market) in enumerate((MARKETS | HARDER).items()):
        for rule in rules:
            first = LOGS * (len(RULES) * position + RULES.index(rule))
            shares, covered = market().trials(rule, range(first, first + LOGS))
            figures = f"{shares.mean():.2%} | {shares.min():.1%} | {(shares < 0.99).sum()} | {covered.mean():.1%}"
            print(f"| {name} | {rule} | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or RULES)
