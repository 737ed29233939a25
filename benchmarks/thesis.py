"""Rerun the four experiments of Kyriakidis (2015) with its settings and with our default.

    python benchmarks/thesis.py -o thesis-results
    python benchmarks/thesis.py -o thesis-results --method default --redo

Each run is cached in the output directory, so an interrupted command resumes. Tables go to standard
output and tables.md, and each experiment gets one image of its maps and one of its rounds.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import load_cube, load_draws
from sklearn.model_selection import StratifiedKFold
from thesis_report import draw_maps, draw_rounds, format_tables

import hypermargin as hm
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs


class Experiment(NamedTuple):
    scene: str
    protocol: str
    classic: dict
    adaboost: dict
    svm_gammas: list
    bagged: bool


INDIAN_PINES = {
    "C": 64,
    "radius": 2**0.5,
    "gamma_data": (0.1, 0.2, 0.5),
    "gamma_spatial": (0.001, 0.002, 0.005),
}
PAVIA = {"C": 2048, "radius": 8**0.5, "gamma_spatial": (0.0001, 0.001, 0.002)}
GAMMA_GRID = [2.0**power for power in range(-7, 5)]

EXPERIMENTS = {
    "indian_pines_5pct": Experiment(
        "indian_pines",
        "patches_5pct",
        INDIAN_PINES,
        {"gamma": 0.1, "n_estimators": 30},
        GAMMA_GRID,
        True,
    ),
    "indian_pines_3pct": Experiment(
        "indian_pines",
        "patches_3pct",
        INDIAN_PINES,
        {"gamma": 0.1, "n_estimators": 30},
        GAMMA_GRID,
        False,
    ),
    "pavia_patches": Experiment(
        "pavia_university",
        "patches",
        PAVIA | {"gamma_data": (0.01, 0.1, 0.2)},
        {"gamma": 0.01, "n_estimators": 30},
        GAMMA_GRID,
        True,
    ),
    "pavia_standard": Experiment(
        "pavia_university",
        "fixed_3921",
        PAVIA | {"gamma_data": (0.1, 1, 2)},
        {"gamma": 0.5, "n_estimators": 20},
        [1.0],
        False,
    ),
}
METHODS = ("svm", "adaboost", "classic", "bagged", "default")


def make_model(experiment, method):
    C = experiment.classic["C"]
    if method == "svm":
        folds = StratifiedKFold(10)  # as in the thesis, not the default spatial folds
        return hm.PixelClassifier(hm.SVCCV(Cs=[C], gammas=experiment.svm_gammas, cv=folds))
    if method == "adaboost":
        return hm.PixelClassifier(hm.AdaBoostSVC(C=C, **experiment.adaboost))
    if method == "default":
        return hm.SpatialBoost()
    classic = hm.ClassicSpatialBoost(**experiment.classic)
    return classic if method == "classic" else hm.SpatialBagging(classic, 20, oob_score=False)


def run_experiment(experiment, method, cube, train, test, is_first_draw):
    """Return the map, the rounds, and the test error after each round or of each bag."""
    model = make_model(experiment, method).fit(cube, train)
    errors = []
    if hasattr(model, "staged_predict"):
        for class_map in model.staged_predict(cube, train):
            errors.append(np.mean(class_map[test > 0] != test[test > 0]))
    else:
        class_map = model.predict(cube, train)
    if method == "bagged" and is_first_draw:
        errors = 1 - model.score_bags(cube, test)
    rounds = json.dumps(model.rounds_)
    return {"map": class_map.astype(np.uint8), "test_errors": errors, "rounds": rounds}


def load_or_run_draws(output_directory, name, method, options, cube, draws):
    """Load a method's results on the first draws, and run those requested but not cached."""
    results = []
    draw_count = options.bagged_draws if method == "bagged" else options.draws
    for index, (train, test) in enumerate(draws[:draw_count]):
        path = output_directory / "runs" / f"{name}-{method}-{index}.npz"
        experiments, methods = options.experiment or EXPERIMENTS, options.method or METHODS
        is_requested = name in experiments and method in methods
        if is_requested and (options.redo or not path.exists()):
            print(f"{name}: {method}, draw {index + 1}", file=sys.stderr, flush=True)
            result = run_experiment(EXPERIMENTS[name], method, cube, train, test, index == 0)
            plan = plan_outputs({"run": path}, overwrite=True, check_extensions=False)
            with stage_outputs(plan) as staged_paths:
                np.savez_compressed(staged_paths["run"], **result)
        if not path.exists():
            break
        with np.load(path) as cached:
            results.append(dict(cached) | {"rounds": json.loads(cached["rounds"].item())})
    return results


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", type=Path, required=True, help="the output directory")
    parser.add_argument("--experiment", choices=EXPERIMENTS, action="append", help="run only this")
    parser.add_argument("--method", choices=METHODS, action="append", help="run only this")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--bagged-draws", type=int, default=3)
    parser.add_argument("--redo", action="store_true", help="rerun cached runs")
    return parser.parse_args()


def main():
    options = parse_options()
    (options.output / "runs").mkdir(parents=True, exist_ok=True)
    text = []
    for name, experiment in EXPERIMENTS.items():
        cube, draws = load_cube(experiment.scene), load_draws(experiment.scene, experiment.protocol)
        methods = [method for method in METHODS if method != "bagged" or experiment.bagged]
        results = {
            m: load_or_run_draws(options.output, name, m, options, cube, draws) for m in methods
        }
        results = {method: runs for method, runs in results.items() if runs}
        if results:
            text.append(format_tables(name, experiment.scene, results, draws))
            print(text[-1], flush=True)
            draw_maps(options.output / f"{name}-maps.png", experiment.scene, results, draws[0])
            draw_rounds(options.output / f"{name}-rounds.png", results)
    (options.output / "tables.md").write_text("\n".join(text), encoding="utf-8")


if __name__ == "__main__":
    main()
