"""The optimal auction as a textbook states it: a variable for every profile, and a row for every lie."""

from itertools import product
from math import prod

import pyomo.environ as pyo

SECONDS = 60


def optimal_revenue(priors, algorithm):
    """`priors[bidder][item]` is (support, probabilities). `algorithm` is HiGHS's "simplex" or "ipx".

    Returns None if HiGHS has not finished after `SECONDS`.
    """
    bidders, items = range(len(priors)), range(len(priors[0]))
    types = [list(product(*(support for support, _ in row))) for row in priors]
    chances = [[prod(p) for p in product(*(masses for _, masses in row))] for row in priors]
    profiles = list(product(*(range(len(own)) for own in types)))
    number = {profile: k for k, profile in enumerate(profiles)}

    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(len(profiles)), bidders, items, bounds=(0, 1))
    model.pay = pyo.Var(range(len(profiles)), bidders, domain=pyo.NonNegativeReals)
    model.rows = pyo.ConstraintList()

    def utility(k, i, values):
        return sum(values[j] * model.x[k, i, j] for j in items) - model.pay[k, i]

    for k, profile in enumerate(profiles):
        for j in items:
            model.rows.add(sum(model.x[k, i, j] for i in bidders) <= 1)
        for i, truth in enumerate(profile):
            honest = utility(k, i, types[i][truth])
            model.rows.add(honest >= 0)
            for lie in range(len(types[i])):
                if lie != truth:
                    model.rows.add(
                        honest >= utility(number[(*profile[:i], lie, *profile[i + 1 :])], i, types[i][truth])
                    )
    weights = [prod(chances[i][t] for i, t in enumerate(profile)) for profile in profiles]
    revenue = pyo.quicksum(weights[k] * model.pay[k, i] for k, i in model.pay)
    model.revenue = pyo.Objective(expr=revenue, sense=pyo.maximize)
    options = {"solver": algorithm, "time_limit": SECONDS}
    result = pyo.SolverFactory("highs").solve(model, options=options, load_solutions=False)
    if not pyo.check_optimal_termination(result):
        return None
    model.solutions.load_from(result)
    return pyo.value(model.revenue)
