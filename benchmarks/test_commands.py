"""Whole commands, from process start to exit, with their peak memory."""

import subprocess
import sys
from pathlib import Path

import pytest

MECHOPT = Path(sys.executable).with_name("mechopt")
# A fresh, small parent, since a child's peak memory starts from that of the process that forks it.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def peak_megabytes(*arguments):
    return int(subprocess.check_output([sys.executable, "-S", "-c", MEASURE, MECHOPT, *arguments])) / 1024


def test_help(timed):
    peak, figures = timed("mechopt --help", "command", lambda: peak_megabytes("--help"), rounds=9)
    figures["peak MB"] = peak
    assert peak > 0


@pytest.mark.parametrize(
    ("verb", "bidders", "items", "values"),
    [
        ("solve", 2, 2, 10),
        ("solve", 10, 2, 2),
        ("solve", 2, 10, 2),
        ("export", 3, 2, 4),
        ("compare", 3, 2, 5),
        ("compare", 10, 2, 2),
    ],
)
def test_grid(timed, tmp_path, verb, bidders, items, values):
    support = list(range(1, values + 1))
    problem = tmp_path / "grid.toml"
    problem.write_text(f'kind = "auction"\nitems = {items}\n[[bidders]]\ncount = {bidders}\nvalues.support = {support}')
    arguments = [verb, problem, *[tmp_path / "grid.mps"] * (verb == "export")]
    group = f"mechopt {verb}: {bidders}x{items}, {values} values"
    peak, figures = timed(group, "command", lambda: peak_megabytes(*arguments), rounds=1 if verb == "compare" else 3)
    figures["peak MB"] = peak
    assert peak > 0
