"""Print the table of brackets in docs/ceilings.md:  python -m benchmarks.brackets [NAME ...]"""

import sys

from scipy import stats

import mechopt as mo


def alike(prior, bidders, items, **settings):
    return mo.Auction(mo.Bidder(prior, count=bidders), items=items, **settings)


SIZES = [(1, 2), (1, 10), (2, 2), (3, 2), (2, 3), (2, 5), (3, 5), (5, 5), (3, 10), (10, 20)]
PROBLEMS = {
    **{f"{n}x{m}": alike(mo.uniform(), n, m) for n, m in SIZES},
    "3x3 lognormal": alike(stats.lognorm(1), 3, 3),
    "3x4 unlike": mo.Auction(
        [mo.Bidder(prior) for prior in (mo.uniform(0, 1), mo.uniform(0, 2), stats.expon(scale=0.7))], items=4
    ),
    "3x3 unit": alike(mo.uniform(), 3, 3, demand="unit"),
}

if __name__ == "__main__":
    print("| problem | item-wise Myerson | learned | ceiling | bracket |")
    print("|---" * 5 + "|")
    for name in sys.argv[1:] or PROBLEMS:
        problem = PROBLEMS[name]
        learned, ceiling = mo.solve(problem, "learned"), mo.bound(problem)
        myerson = "" if problem.unit_demand else f"{mo.solve(problem, 'item-myerson').revenue:.4f}"
        print(
            f"| {name} | {myerson} | {learned.revenue:.4f} ± {max(learned.revenue_se, 1e-4):.4f} "
            f"| {ceiling.upper_bound:.4f} | {1 - learned.revenue / ceiling.upper_bound:.1%} |",
            flush=True,
        )
