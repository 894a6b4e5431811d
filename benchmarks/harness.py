"""What every benchmark shares: timing, fresh processes, effective draws, and the table that it prints."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_time(work: Callable[[], Any], repeats: int = 3) -> float:
    """The shortest of some runs, which is the one least disturbed."""
    return min(timed(work)[0] for _ in range(repeats))


@dataclass(frozen=True)
class Run:
    """A fresh process: its whole time, its peak memory, and the JSON on its last line of output, if any."""

    seconds: float
    megabytes: float
    result: Any


def fresh(code: str, cold: bool = False) -> Run:
    """Run Python code in a new process; if `cold`, with empty Numba and PyTensor caches."""
    peak = "\nprint(next(int(x.split()[1]) for x in open('/proc/self/status') if 'VmHWM' in x))"
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"} if cold else {}
        command = [sys.executable, "-c", code + peak]
        seconds, done = timed(
            lambda: subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
        )
    if done.returncode:
        raise RuntimeError(done.stderr)
    *lines, kilobytes = done.stdout.splitlines()
    try:
        result = json.loads(lines[-1]) if lines else None
    except ValueError:
        result = None
    return Run(seconds, int(kilobytes) / 1024, result)


@contextmanager
def cluster(workers: int) -> Iterator[Any]:
    """A client, as the active scheduler, of so many worker processes with one thread each."""
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "env": {"LOKY_MAX_CPU_COUNT": "1"}}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **settings) as local,
        local.get_client() as client,
    ):
        yield client


def least_ess(idata: Any, names: list[str] | None = None) -> float:
    """ArviZ's bulk effective sample size of the worst element."""
    import arviz as az

    return min(float(values.min()) for values in az.ess(idata, var_names=names).data_vars.values())


def row(
    work: str, ours: float, peer: float, unit: str, target: float | None = None, higher: bool = False
) -> None:
    """Print one Markdown row. The ratio says how many times better ours is; `higher` is for rates."""
    ratio = ours / peer if higher else peer / ours
    goal = "" if target is None else f"{target:.3g}x" + ("" if ratio >= target else ", **missed**")
    figures = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in (ours, peer, ratio)]
    print(f"| {work} | {figures[0]} {unit} | {figures[1]} {unit} | {figures[2]}x | {goal} |", flush=True)


def main(*parts: Callable[[], None]) -> None:
    """Run the parts that the command line names, or all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", choices=list(by_name))
    print("| Work | bayeszoo | Peer | Ratio | Target |\n|---|--:|--:|--:|---|")
    for name in parser.parse_args().parts or by_name:
        by_name[name]()
