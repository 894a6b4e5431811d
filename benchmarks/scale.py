"""Data larger than memory, and more than one worker.

    python -m benchmarks.scale [streaming] [noise] [formula] [command] [workers] [text]

The first run writes 100 million rows, 0.6 GB and for `noise` 1.5 GB, to the system's temporary directory. Linux only.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import bayeszoo as bz
from benchmarks.harness import best_time, cluster, fresh, main, row

FILES, ROWS = 20, 5_000_000
#: Caps all memory that the process can write to. An allocation beyond it fails.
CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))\n"
FITS = {
    "GammaPoisson": {"y": "calls", "exposure": "hours", "groups": "site"},
    "Gaussian": {"X": ["price", "age"]},
    "LinearRegression": {"X": ["price", "age", "hours"], "y": "spend"},
    "Gaussian by site": {"X": ["price", "age"], "groups": "site"},
    "LinearRegression on site": {"X": ["price", "age", "site"], "y": "spend"},
    "NaiveBayes": {"X": ["price", "age"], "y": "site"},
    "LinearRegression with a formula": {"X": ["price", "age", "site"], "y": "spend"},
}
FORMULAS = {"LinearRegression with a formula": "center(price) + log(age) + site"}


def visits(seed: int, rows: int) -> pa.Table:
    """Columns as a business keeps them: names, quarter hours, counts, whole years, and money to the cent."""
    rng = np.random.default_rng(seed)
    site, hours = rng.integers(8, size=rows), rng.integers(1, 33, rows) / 4
    price, age = rng.lognormal(3, 0.5, rows).round(2), rng.integers(18, 91, rows)
    return pa.table(
        {
            "site": pa.array([f"site {k}" for k in range(8)]).take(site),
            "hours": hours,
            "calls": rng.poisson(hours * (1 + site / 10)),
            "price": price,
            "age": age,
            "spend": rng.normal(30 + 2 * price + age / 4 + 5 * hours, 10).round(2),
        }
    )


def floats(seed: int, rows: int) -> pa.Table:
    """The hardest case: random float32 numbers do not compress, so reading them is little more than a copy."""
    price, age, hours, error = np.random.default_rng(seed).standard_normal((4, rows), np.float32)
    return pa.table({"price": price, "age": age, "hours": hours, "spend": 3 + 2 * price - age + error})


def data(make: Callable[[int, int], pa.Table] = visits) -> Path:
    """A folder of Parquet files with Arrow's default row groups, encodings and Snappy compression."""
    (folder := Path(tempfile.gettempdir()) / f"bayeszoo-{make.__name__}-{FILES}x{ROWS}").mkdir(exist_ok=True)
    for k in range(FILES):
        if not (file := folder / f"part{k:02}.parquet").exists():
            pq.write_table(make(k, ROWS), draft := folder / "_draft")
            draft.rename(file)
    return folder


def used(plan: dict) -> list[str]:
    return np.hstack(list(plan.values())).tolist()


def fit(name: str, source: Any) -> None:
    model = getattr(bz, name.split()[0])(**{"formula": FORMULAS[name]} if name in FORMULAS else {})
    model.fit(**{key: source[value] for key, value in FITS[name].items()})


def fit_and_reads(name: str, folder: Path) -> dict[str, float]:
    """The best of three turns for a fit, and for two reads of its columns that use all cores."""
    import pyarrow.dataset as ds

    plan = FITS[name]
    works = {
        "fit": lambda: fit(name, bz.scan_table(folder)),
        "Arrow's scan": lambda: sum(map(len, ds.dataset(folder).to_batches(used(plan)))),
        "`pd.read_parquet`": lambda: [len(pd.read_parquet(f, columns=used(plan))) for f in folder.iterdir()],
    }
    turns = [[best_time(work, 1) for work in works.values()] for _ in range(3)]
    return dict(zip(works, np.min(turns, axis=0), strict=True))


def _against_reads(folder: Path, names: list[str]) -> None:
    for name in names:
        start = f"import json; from benchmarks.scale import *; folder = Path({str(folder)!r})\n"
        capped = fresh(f"{CAP}{start}fit({name!r}, bz.scan_table(folder))")
        seconds = fresh(f"{start}print(json.dumps(fit_and_reads({name!r}, folder)))").result
        ours = seconds.pop("fit")
        for read, theirs in seconds.items():
            row(
                f"{name}, peak {capped.megabytes:,.0f} MB, against {read} of its columns",
                ours,
                theirs,
                "s",
                0.5,
            )


def streaming() -> None:
    """Exact fits under the cap, and their time against that of reading."""
    _against_reads(data(), [name for name in FITS if name not in FORMULAS])


def noise() -> None:
    """Likewise, on the data that is quickest to read."""
    _against_reads(data(floats), ["Gaussian", "LinearRegression"])


def formula() -> None:
    """Likewise, with a formula that takes two passes."""
    _against_reads(data(), list(FORMULAS))


def command() -> None:
    """`bayeszoo check` under the cap, from start to verdict."""
    line = f"check gamma-poisson {data()} -c calls --exposure hours --groups site --seed 0 --json"
    code = f"""
import contextlib, io, json
from bayeszoo.cli.main import run
with contextlib.redirect_stdout(io.StringIO()) as out:
    run({line.split()!r})
print(json.dumps(json.loads(out.getvalue())))
"""
    done = fresh(CAP + code)
    work = f"`bayeszoo check gamma-poisson` on {done.result['rows']:,} rows: {done.result['verdict']}"
    print(f"| {work}, peak {done.megabytes:,.0f} MB | {done.seconds:.3g} s | | | |", flush=True)


def workers() -> None:
    """Two worker processes of one thread each, against one."""
    import dask.dataframe as dd

    frame, seconds, names = dd.read_parquet(data()), {}, ("GammaPoisson", "LinearRegression")
    for count in (2, 1):
        with cluster(count):
            for name in names:
                fit(name, frame.partitions[:3])  # The workers import and compile.
                seconds[name, count] = best_time(partial(fit, name, frame), 1)
    for name in names:
        row(f"{name}, two workers against one", seconds[name, 2], seconds[name, 1], "s")


def text() -> None:
    """`read_table`, with all its checks, against pandas on a clean file."""
    with tempfile.TemporaryDirectory() as folder:
        import pyarrow.csv

        pyarrow.csv.write_csv(visits(0, 1_000_000), path := f"{folder}/visits.csv")
        ours, theirs = (best_time(lambda f=f: f(path), 5) for f in (bz.read_table, pd.read_csv))
    row("`read_table` of a million-row CSV, against `pd.read_csv`", ours, theirs, "s")


if __name__ == "__main__":
    main(streaming, noise, formula, command, workers, text)
