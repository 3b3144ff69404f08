"""Running jobs under their limits, on this machine or on a Dask cluster."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from time import monotonic
from typing import Any
from uuid import uuid4

import psutil

from mechopt.files.sweeps import Job
from mechopt.formulations.errors import InputError, SolverError

Figures = dict[str, Any]
Keep = Callable[[Job, Figures], None]

_POLL_SECONDS, _GRACE_SECONDS = 0.02, 15.0
_CONNECT_SECONDS = 10.0
# Jobs share the cores, and one thread each makes their results and times the same on any pool.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_job(job: Job, stop: Event | None = None) -> Figures:
    """A solver should stop itself at the time limit. One that has not ended by twice that and a little is killed."""
    stop, started, peak, ended_by = stop or Event(), monotonic(), 0, None
    with TemporaryDirectory(prefix="mechopt-") as folder:
        (output := Path(folder) / "figures").touch()
        command = [sys.executable, "-P", "-m", "mechopt.api.sweeps.job", str(output)]
        streams: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        # In a session of its own, Ctrl-C does not reach the job and make it look like a failure.
        with subprocess.Popen(command, env=os.environ | _ONE_THREAD, start_new_session=True, **streams) as child:
            assert child.stdin is not None
            with suppress(BrokenPipeError, psutil.NoSuchProcess):
                watched = psutil.Process(child.pid)
                child.stdin.write(job.to_json().encode() + b"\n")
                child.stdin.flush()
                while child.poll() is None and ended_by is None:
                    memory = watched.memory_info().rss
                    peak = peak if output.stat().st_size else max(peak, memory)
                    if memory > job.memory_gb * 1e9:
                        ended_by = "out_of_memory"
                    elif monotonic() - started > 2 * job.time_limit + _GRACE_SECONDS or stop.wait(_POLL_SECONDS):
                        ended_by = "out_of_time"
            child.kill()
        stages = [json.loads(line) for line in output.read_text(encoding="utf-8").split("\n")[:-1]]
    figures: Figures = {name: value for stage in stages for name, value in stage.items()}
    if ended_by is not None or child.returncode:
        cause = ended_by.replace("_", " ") if ended_by else f"the process ended with code {child.returncode}"
        figures |= (
            {"message": f"the audit did not finish: {cause}"}
            if stages
            else {"status": ended_by or "failed", "message": cause}
        )
    return {"seconds": monotonic() - started} | figures | {"peak_mb": round(peak / 1e6)}


def run_locally(jobs: Sequence[Job], keep: Keep, workers: int) -> None:
    stop = Event()

    def work(job: Job) -> None:
        figures = run_job(job, stop)
        if not stop.is_set():
            keep(job, figures)

    with ThreadPoolExecutor(workers) as pool:
        try:
            for future in as_completed([pool.submit(work, job) for job in jobs]):
                future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def run_on_cluster(jobs: Sequence[Job], keep: Keep, scheduler: str) -> None:
    """Dask gives the job of a lost worker to another. What it cannot finish is left for the next run."""
    try:
        import distributed
    except ImportError:
        raise InputError('a scheduler needs Dask: pip install "mechopt[dask]"') from None
    dask: Any = distributed
    try:
        client = dask.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise SolverError(f"the scheduler at {scheduler} has no workers") from None
        run, failures = uuid4().hex[:8], []
        futures = {client.submit(run_job, job, key=f"mechopt-{run}-{job.key}"): job for job in jobs}
        for future in dask.as_completed(futures, loop=client.loop):
            try:
                figures = future.result()
            except Exception as error:  # The cluster's fault and not the job's, so it gets no row.
                failures.append(error)
            else:
                keep(futures[future], figures)
            future.release()
    if failures:
        raise SolverError(f"the cluster lost {len(failures):,} jobs ({failures[0]!r:.200}); run the sweep again")
