"""Data larger than memory, and more than one worker.

    python -m benchmarks.scale [streaming] [command] [workers] [text]

The first run writes 100 million rows, 1.6 GB, to a folder in the system's temporary directory. Linux only.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import bayeszoo as bz
from benchmarks.harness import best_time, fresh, main, row

FILES, ROWS = 20, 5_000_000
FOLDER = Path(tempfile.gettempdir()) / f"bayeszoo-scale-{FILES}x{ROWS}"
#: Caps all memory that the process can write to. An allocation beyond it fails.
CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))\n"
FITS = {
    "GammaPoisson": {"y": "calls", "exposure": "hours", "groups": "site"},
    "Gaussian": {"X": ["price", "age"]},
    "LinearRegression": {"X": ["price", "age", "hours"], "y": "spend"},
}


def visits(seed: int, rows: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    site, hours = rng.integers(8, size=rows, dtype=np.int8), rng.integers(1, 33, rows) / 4
    price, age, noise = rng.standard_normal((3, rows), np.float32)
    names = pa.array([f"site {k}" for k in range(8)]).take(site)
    calls = rng.poisson(hours * (1 + site / 10))
    spend = 3 + 2 * price - age + noise
    return pa.table(
        {"site": names, "hours": hours, "calls": calls, "price": price, "age": age, "spend": spend}
    )


def data() -> Path:
    FOLDER.mkdir(exist_ok=True)
    for k in range(FILES):
        if not (file := FOLDER / f"part{k:02}.parquet").exists():
            pq.write_table(visits(k, ROWS), draft := FOLDER / "_draft")
            draft.rename(file)
    return FOLDER


def used(plan: dict) -> list[str]:
    return np.hstack(list(plan.values())).tolist()


def streaming() -> None:
    """An exact fit under the cap, against two reads that use all cores and keep nothing."""
    import pyarrow.dataset as ds

    whole = best_time(lambda: [len(pd.read_parquet(file)) for file in data().glob("*.parquet")], 1)
    for name, plan in FITS.items():
        code = f"""
import bayeszoo as bz
from benchmarks.harness import best_time
table = bz.scan_table({str(data())!r})
bz.{name}().fit(**{{key: next(table.chunks())[value][:9999] for key, value in {plan!r}.items()}})  # Imports.
print(best_time(lambda: bz.{name}().fit(**{{key: table[value] for key, value in {plan!r}.items()}}), 1))
"""
        ours = fresh(CAP + code)
        read = best_time(lambda plan=plan: sum(map(len, ds.dataset(data()).to_batches(used(plan)))), 2)
        row(
            f"{name}, peak {ours.megabytes:,.0f} MB, against Arrow's scan of its columns",
            ours.result,
            read,
            "s",
            0.5,
        )
        row("... against reading the data set with pandas", ours.result, whole, "s", 0.5)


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
    from distributed import Client, LocalCluster

    frame, seconds, names = dd.read_parquet(data()), {}, ("GammaPoisson", "LinearRegression")
    for count in (2, 1):
        local = {"n_workers": count, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(**local) as cluster, Client(cluster):
            for name in names:

                def fit(source: dd.DataFrame, name: str = name, plan: dict = FITS[name]) -> None:
                    getattr(bz, name)().fit(**{key: source[value] for key, value in plan.items()})

                fit(frame.partitions[:3])  # The workers import and compile.
                seconds[name, count] = best_time(lambda fit=fit: fit(frame), 1)
    for name in names:
        row(f"{name}, two workers against one", seconds[name, 2], seconds[name, 1], "s")


def text() -> None:
    """`read_table`, with all its checks, against pandas on a clean file."""
    with tempfile.TemporaryDirectory() as folder:
        import pyarrow.csv

        pyarrow.csv.write_csv(visits(0, 1_000_000), path := f"{folder}/visits.csv")
        ours, theirs = (best_time(lambda f=f: f(path), 2) for f in (bz.read_table, pd.read_csv))
    row("`read_table` of a million-row CSV, against `pd.read_csv`", ours, theirs, "s")


if __name__ == "__main__":
    main(streaming, command, workers, text)
