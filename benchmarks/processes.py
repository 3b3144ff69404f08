"""Whole processes, from start to exit, with their peak memory."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# A fresh, small parent, since a child's peak memory starts from that of the process that forks it.
_MEASURE = (
    "import os, sys; child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ);"
    "_, status, usage = os.wait4(child, 0); print('', usage.ru_maxrss, file=sys.stderr);"
    "sys.exit(os.waitstatus_to_exitcode(status))"
)


@dataclass(frozen=True)
class Process:
    output: str
    peak_megabytes: float

    @property
    def json(self):
        return json.loads(self.output)


def _run(arguments, status):
    done = subprocess.run([sys.executable, "-S", "-c", _MEASURE, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return Process(done.stdout, int(done.stderr.split()[-1]) / 1024)


def command(*arguments, status=0):
    """Run `mechopt`."""
    return _run([Path(sys.executable).with_name("mechopt"), *arguments], status)


def script(source, *arguments):
    """Run a peer as its users would, in a Python of its own."""
    return _run([sys.executable, "-c", source, *arguments], 0)
