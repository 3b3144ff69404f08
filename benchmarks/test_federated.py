"""FedAvg against a plain torch loop over nodes, from the same first weights and on the same batches."""

from time import process_time

import numpy as np
import pytest

import mechopt as mo
from tests.support.federated import FASHION, plain_loop, wage_game

fl = mo.federated

CASES = {
    "MLP": {},
    "MLP, batch 32": {"batch": 32},
    "MLP 200-200, batch 10": {"hidden": (200, 200), "batch": 10},
    "CNN, 10 rounds": {"model": "cnn", "rounds": 10},
}
ACCURACIES = {}


@pytest.fixture(scope="module", params=["digits", "fashion"])
def data(request):
    if request.param == "fashion" and not FASHION.is_dir():
        pytest.skip("no Fashion-MNIST")
    data = fl.load_digits() if request.param == "digits" else fl.load_images(FASHION)
    for model in ("mlp", "cnn"):  # Neither side pays for torch's start-up.
        plain_loop(warm := fl.Federation(data, nodes=2, rounds=1, model=model))
        mo.solve(warm)
    return data


@pytest.mark.parametrize("contestant", ["mechopt", "plain torch loop"])
@pytest.mark.parametrize("case", CASES)
def test_training(timed, data, case, contestant):
    problem, group = fl.Federation(data, **CASES[case]), f"FedAvg on {data.name}: {case}"
    work = {
        "mechopt": lambda: mo.solve(problem, "all").accuracy,
        "plain torch loop": lambda: plain_loop(problem)[1][-1],
    }
    started = process_time()
    accuracy, figures = timed(group, contestant, work[contestant], rounds=1)
    figures.update({"accuracy": accuracy, "CPU seconds": process_time() - started})
    assert accuracy == pytest.approx(ACCURACIES.setdefault(group, accuracy), abs=0.003)


def test_payroll(timed):
    losses = np.random.default_rng(0).lognormal(0, 0.1, (1000, 1000))
    log = fl.RoundLog(losses, np.full(1000, 600), terms=wage_game())
    payroll, _ = timed("score and pay 1,000 nodes, 1,000 rounds", "mechopt", lambda: mo.solve(log), rounds=1)
    assert payroll.hired.mean() > 0.95
