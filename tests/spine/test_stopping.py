"""Ctrl-C must stop any fit cleanly. The fits here are far longer than the part of them that runs."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import psutil
import pytest

import bayeszoo as bz
from bayeszoo.core import progress
from bayeszoo.core.threads import cores, thread_map

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def usual_handler():
    """A job in the background is born with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


def test_a_signal_during_a_kernel_is_a_plain_keyboard_interrupt():
    @numba.njit(nogil=True)
    def kernel(rng):
        total = np.zeros(1)
        for _ in range(2_000_000):
            total[0] += rng.random()
        return Pair(total, total)

    scope = {"__name__": "bayeszoo.example"}
    exec("def work(kernel, rng):\n    while True:\n        kernel(rng)", scope)
    kernel(rng := np.random.default_rng(0))
    for _ in range(10):
        with pytest.raises(KeyboardInterrupt), progress.task("Working"):
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            scope["work"](kernel, rng)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_interrupt_that_a_library_swallows_comes_back():
    for afterwards in (lambda: update(1), lambda: 1 / 0, lambda: None):
        with pytest.raises(KeyboardInterrupt), progress.task("Working") as update:
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
            afterwards()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (bz.GammaPoisson, {"method": "nuts", "tune": 5_000_000}),
        (bz.GaussianMixture, {"tune": 100_000}),
        (bz.LatentDirichletAllocation, {"sweeps": 50_000}),
        (bz.MarkovRandomField, {"method": "gibbs", "tune": 20_000}),
    ],
)
def test_an_interrupted_refit_raises_and_leaves_the_earlier_fit(cls, options):
    example = cls._example()
    model = cls(**example.options, method="analytic", random_state=0).fit(**example.arguments)
    before, reported = model.summary(), []

    @contextlib.contextmanager
    def press_once_sampling(description, total):
        def update(done):
            if description == "Sampling" and done:
                reported.append(done / total)
                if len(reported) == 1:
                    os.kill(os.getpid(), signal.SIGINT)

        yield update

    with pytest.raises(KeyboardInterrupt), progress.watching(press_once_sampling):
        model.set_params(**{"method": "auto"} | options).fit(**example.arguments)
    assert max(reported) < 0.25  # No later chain ran.
    pd.testing.assert_frame_equal(model.summary(), before)


#: The real entry point. It says when a piece of work begins, and that piece then lasts until it is stopped.
PROGRAM = """
import contextlib, time
from bayeszoo.cli import main
from bayeszoo.core import progress

@contextlib.contextmanager
def display(description, total):
    if description.startswith({task!r}):
        print(flush=True)
        {stall}
    yield lambda done: None

with progress.watching(display):
    main()
"""
DEAF = "exec('while True:\\n try: time.sleep(600)\\n except KeyboardInterrupt: pass')"


@pytest.mark.parametrize(
    ("options", "task", "stall"),
    [
        pytest.param("--method nuts --tune 5000000", "Sampling", "pass", id="NUTS", marks=pytest.mark.slow),
        pytest.param(
            "--scheduler processes", "Reading", "time.sleep(600)", id="Dask", marks=pytest.mark.slow
        ),
        pytest.param("", "Reading", DEAF, id="a library that swallows it"),
    ],
)
def test_the_command_ends_without_a_traceback_or_a_stray_process(options, task, stall, tmp_path):
    (tmp_path / "n.csv").write_text("n\n4\n2\n2\n")
    command = [sys.executable, "-c", PROGRAM.format(task=task, stall=stall)]
    command += f"fit gamma-poisson n.csv --save m.nc {options}".split()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, process_group=0, text=True, **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
            # This returns only when every process that inherited the pipes has ended.
            _, errors = process.communicate(timeout=240)
        finally:
            process.kill()
    assert (process.returncode, errors.strip()) == (130, "")
    assert bool(children) == ("processes" in options)
    assert os.listdir(tmp_path) == ["n.csv"]


@pytest.mark.skipif(cores() < 2, reason="one core runs no threads")
def test_an_interrupt_that_lands_on_a_worker_thread_is_heard_before_its_work_ends():
    released, ended = threading.Event(), []

    def work(item):
        if item == 0:
            released.wait(0.2)  # Lets the caller fall asleep.
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            ended.append(released.wait(10))

    with pytest.raises(KeyboardInterrupt):
        thread_map(work, range(2))
    assert not ended
    released.set()
