"""Time and peak memory of reading, fitting and predicting tables of growing size.

    python benchmarks/tables.py [--rows 10000 100000 1000000] [--jobs pandas read fit predict]

Each job runs in a separate process, on a CSV file of 50 variables.
"""

import argparse
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from common import measure_time, print_header, print_row

import hypermargin as hm
from hypermargin.workflows.table.fit import fit_table
from hypermargin.workflows.table.predict import predict_table

JOBS = {
    "pandas": lambda table, model: pd.read_csv(table, sep=";", decimal=","),
    "read": lambda table, model: hm.read_table(table),
    "fit": lambda table, model: fit_table(table, "outcome", model, overwrite=True),
    "predict": lambda table, model: predict_table(
        hm.load(model), table, table.with_name("out.csv"), overwrite=True
    ),
}


def write_table(path, row_count):
    """Write a CSV in chunks, with semicolons, decimal commas, missing values and categories."""
    rng = np.random.default_rng(0)
    for start in range(0, row_count, 10_000):
        values = rng.normal(50, 10, (min(10_000, row_count - start), 45)).round(2)
        risk = (values[:, :10] - 50).sum(axis=1) / 20 + rng.logistic(size=len(values))
        values[rng.random(values.shape) < 0.05] = np.nan
        chunk = pd.DataFrame(values).add_prefix("x")
        for name in "abcde":
            chunk[name] = rng.choice(["low", "normal", "high"], len(chunk))
        chunk["outcome"] = np.where(risk > 2, "died", "survived")
        chunk.to_csv(path, sep=";", decimal=",", index=False, header=not start, mode="a")


def measure_job(job, table, model):
    seconds, _ = measure_time(lambda: JOBS[job](table, model))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    if "predict" in options.jobs and "fit" not in options.jobs:
        parser.error("predict needs the model that fit makes")
    print_header("rows", "file MB", "job", "seconds", "peak MB")
    for row_count in options.rows:
        with tempfile.TemporaryDirectory() as directory:
            table, model = Path(directory, "table.csv"), Path(directory, "model.hm")
            write_table(table, row_count)
            for job in (job for job in JOBS if job in options.jobs):
                with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                    seconds, peak = executor.submit(measure_job, job, table, model).result()
                size = table.stat().st_size / 2**20
                print_row(f"{row_count:,}", f"{size:.0f}", job, f"{seconds:.1f}", f"{peak:.0f}")


if __name__ == "__main__":
    main()
