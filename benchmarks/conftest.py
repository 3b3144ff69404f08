"""Prints, after pytest-benchmark's own tables, the ratios and sizes that the docs quote."""

from collections import defaultdict

import pytest

_GROUPS = defaultdict(dict)


@pytest.fixture
def timed(benchmark):
    """Time `work` as one contestant of a group, and return its result and a dict for further figures."""

    def run(group, contestant, work, rounds):
        benchmark.group = group
        result = benchmark.pedantic(work, rounds=rounds, warmup_rounds=int(rounds > 1))
        _GROUPS[group][contestant] = benchmark.stats.stats.median, benchmark.extra_info
        return result, benchmark.extra_info

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("median seconds, and the ratio to mechopt in the same run")
    for group, contestants in _GROUPS.items():
        for name, (seconds, figures) in contestants.items():
            ratio = (
                f"{seconds / contestants['mechopt'][0]:.0f}x" if name != "mechopt" and "mechopt" in contestants else ""
            )
            extra = ", ".join(f"{key} {value:.6g}" for key, value in figures.items())
            terminalreporter.line(f"{group:44} {name:22} {seconds:9.3f} {ratio:>6}  {extra}")
