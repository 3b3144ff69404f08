"""Auctions for the benchmarks, as lists of numbers, as problems and as files."""

import numpy as np

import mechopt as mo


def grid(bidders, items, values):
    """`priors[bidder][item]` is (support, probabilities). Here all are alike, and uniform on 1 to `values`."""
    return [[(list(range(1, values + 1)), [1 / values] * values)] * items] * bidders


def irregular(bidders, items, values, *, alike, seed=31):
    """Random values with random probabilities, which is much harder than a grid."""
    rng = np.random.default_rng(seed)

    def prior():
        return sorted(rng.uniform(0, 10, values).round(3).tolist()), rng.dirichlet([3] * values).tolist()

    return [[prior()] * items] * bidders if alike else [[prior() for _ in range(items)] for _ in range(bidders)]


def auction(priors):
    return mo.Auction([mo.Bidder([mo.Finite(*pair) for pair in row]) for row in priors], items=len(priors[0]))


def auction_file(folder, priors):
    tables = [", ".join(f"{{ support = {s}, probabilities = {p} }}" for s, p in row) for row in priors]
    bidders = "".join(f"[[bidders]]\nvalues = [{table}]\n" for table in tables)
    (path := folder / "auction.toml").write_text(f'kind = "auction"\nitems = {len(priors[0])}\n{bidders}')
    return path


def continuous_file(folder, bidders, items):
    values = '{ distribution = "uniform", low = 1, high = 4 }'
    (path := folder / "continuous.toml").write_text(
        f'kind = "auction"\nitems = {items}\n[[bidders]]\ncount = {bidders}\nvalues = {values}'
    )
    return path
