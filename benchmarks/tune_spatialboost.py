"""Choose SpatialBoost's constants, and score that choice by leave-one-scene-out.

python benchmarks/tune_spatialboost.py [--cache FILE]

The learners are fitted once for each draw. A pattern search from neutral values then maximises the
mean accuracy, less a penalty for each row below its floor: without each scene, and then on all.
"""

import argparse
from functools import lru_cache
from typing import NamedTuple

import joblib
import numpy as np
import suite
from common import load_cube, print_header, print_row
from scipy.special import softmax

from hypermargin.core.labels import as_sparse_labels
from hypermargin.core.progress import ignore_progress
from hypermargin.core.windows import Window
from hypermargin.evaluation.protocols import split_labels
from hypermargin.spatial.blocks import has_data, read_block
from hypermargin.spatial.planar.layout import get_pixel_view
from hypermargin.spatial.spatialboost import combination
from hypermargin.spatial.spatialboost.combination import GateConstants, WeightConstants
from hypermargin.spatial.spatialboost.ensemble import Ensemble
from hypermargin.spatial.spatialboost.feature_table import make_feature_table
from hypermargin.spatial.spatialboost.learners import LearnerOutputs, LearnerTrainer
from hypermargin.spatial.spatialboost.pipelines import FeatureBlock
from hypermargin.spatial.spatialboost.recipe import LEARNERS, SPECTRAL_LEARNERS
from hypermargin.spatial.tiles import encode_seed_labels
from hypermargin.spatial.training import read_training

# Three draws of each, so that the constants do not fit the reported protocols alone.
EXTRA_ROWS = [
    *((scene, "fields") for scene in ("berlin_hymap", "enmap_potsdam", "pavia_university")),
    *((scene, "blocks_16") for scene in ("slovenia_date4", "jasper_ridge")),
    ("slovenia_date4", "per_class_10"),
    *((scene, "polygons") for scene in ("chiapas_1999", "hong_kong_2014", "amazon_sentinel2")),
    *((scene, "polygons") for scene in ("gewata", "salami_day06")),
]
MOTORWAY_ROW = suite.MOTORWAY_SCENE, "motorways"
MOTORWAY_FLOOR = 53  # % mapped as developed, as by release 0.1.0's pixel SVM
FLOOR_MARGIN, FLOOR_PENALTY, RIDGE = 1.0, 4.0, 0.1
START = np.array([*WeightConstants(0, 0, 2, 2), *GateConstants(0, 0, 2, 2, 0, -2)], float)
STEPS = np.array([*WeightConstants(0.5, 0.4, 0.6, 0.6), *GateConstants(0.04, 0.8, 2, 2, 0.4, 1)])
# A steeper distance slope, with the intercept that keeps the log-odds of similar classes.
COUPLED_STEP = np.array([*WeightConstants(0, 0, 0, 0), *GateConstants(0, 0.7, 1, 0, 0, -1)])
SEARCH_PIXELS = 500
FIXED_SPLIT_SEEDS = 3  # so that the constants do not fit one subsample of its labels


class Draw(NamedTuple):
    """The learners' margins at one draw's test pixels."""

    outputs: LearnerOutputs
    sample: np.ndarray
    unpooled: np.ndarray
    pooled: np.ndarray
    codes: np.ndarray
    metric_weights: np.ndarray


def fit_draw(scene, train, tests, seed):
    """Return a `Draw` for each of the label maps `tests`."""
    training = read_training(load_cube(scene), train)
    table_rng, rng = np.random.default_rng(seed).spawn(2)
    table = make_feature_table(training, seed, table_rng, ignore_progress)
    trainer, recipe = LearnerTrainer(training, table, rng), table.recipe
    outputs = trainer.validate_learners(ignore_progress)
    machines = trainer.fit_machines(np.arange(len(LEARNERS)))
    window = Window.from_shape(train.shape)
    block = read_block(training.sources[0], window, training.bands)
    labels = as_sparse_labels(train, train.shape)
    seed_labels = encode_seed_labels(labels, training.classes, has_data(block))
    features = FeatureBlock(recipe.pipelines, block, seed_labels)
    offsets, sample, unpooled, pooled = np.zeros(len(training.classes), np.float32), [], [], []
    for index, machine in enumerate(machines):
        margins = Ensemble([machine], 1.0, [], offsets).compute_margins(features, window)
        pooling = recipe.context_pooling
        if index < len(SPECTRAL_LEARNERS):
            pooling = recipe.spectral_pooling
            sample.append(machine.compute_margins(table.sample[machine.pipeline]))
            unpooled.append(get_pixel_view(margins, window.right))
        pooled.append(get_pixel_view(pooling.transform_image(margins, features), window.right))
    return [
        Draw(
            outputs,
            np.array(sample),
            np.array([margins[test > 0] for margins in unpooled]),
            np.array([margins[test > 0] for margins in pooled]),
            np.searchsorted(training.classes, test[test > 0]),
            suite.compute_metric_weights(scene, test),
        )
        for test in tests
    ]


def fit_rows():
    jobs = [
        (row, train, [test])
        for row in suite.load_baselines() | suite.CLASSIC_ROWS
        for draws in [suite.load_row_draws(row)]
        for train, test in draws * (FIXED_SPLIT_SEEDS if len(draws) == 1 else 1)
    ]
    for scene, protocol in EXTRA_ROWS:
        splits = (split_labels(suite.load_truth(scene), protocol, seed) for seed in range(3))
        jobs += [((scene, protocol), train, [test]) for train, test in splits]
    motorways = suite.MOTORWAY_CLASS * suite.trace_motorways()
    for row, _, tests in jobs:
        tests += [motorways] * (row[0] == suite.MOTORWAY_SCENE)
    results = joblib.Parallel(-1)(
        joblib.delayed(fit_draw)(row[0], train, tests, seed)
        for seed, (row, train, tests) in enumerate(jobs)
    )
    rows = {}
    for (row, _, _), draws in zip(jobs, results, strict=True):
        for key, draw in zip((row, MOTORWAY_ROW), draws, strict=False):
            rows.setdefault(key, []).append(draw)
    return rows


def subsample_draw(draw):
    """Sample test pixels by importance: mostly those where some learner is wrong."""
    is_easy = (draw.pooled.argmax(axis=2) == draw.codes).all(axis=0)
    importance = np.nansum(draw.metric_weights, axis=0) * np.where(is_easy, 0.03, 1)
    importance /= importance.sum()
    indices = np.searchsorted(importance.cumsum(), (np.arange(SEARCH_PIXELS) + 0.5) / SEARCH_PIXELS)
    weights = draw.metric_weights[:, indices] / (SEARCH_PIXELS * importance[indices])
    margins = (np.ascontiguousarray(array[:, indices]) for array in (draw.unpooled, draw.pooled))
    return Draw(draw.outputs, draw.sample[:, ::4].copy(), *margins, draw.codes[indices], weights)


def score_draw(draw, weights, constants, is_smooth):
    """Return (overall, average, thin) accuracy; if `is_smooth`, with a soft maximum."""
    smoothing = combination.estimate_smoothing(draw.outputs, weights, constants)
    spectral, context = np.tensordot(weights.astype(np.float32), draw.pooled, 1)
    spectral_weights = weights[0, : len(SPECTRAL_LEARNERS)].astype(np.float32)
    sample, unpooled = (np.tensordot(spectral_weights, x, 1) for x in (draw.sample, draw.unpooled))
    offsets = combination.compute_offsets(sample, draw.outputs, constants)
    pooling_gate, gate = combination.make_gates(draw.outputs, smoothing, constants)
    margins = gate.mix_margins(
        pooling_gate.mix_margins(unpooled + offsets, spectral + offsets), context
    )
    if is_smooth:
        correct = softmax(50 * margins, axis=1)[np.arange(len(margins)), draw.codes]
    else:
        correct = margins.argmax(axis=1) == draw.codes
    return 100 - draw.metric_weights @ (1 - correct)


def split_constants(values):
    count = len(WeightConstants._fields)
    return WeightConstants(*values[:count].tolist()), GateConstants(*values[count:].tolist())


def make_scorer(rows, is_smooth):
    """Return a function from constants to each row's (draws, 3) accuracies."""

    @lru_cache(32)
    def boost_rows(constants):
        return {
            row: [
                combination.boost_weights(draw.outputs.validation, constants)[0] for draw in draws
            ]
            for row, draws in rows.items()
        }

    def score_rows(values):
        weight_constants, gate_constants = split_constants(values)
        return {
            row: [
                score_draw(draw, weights, gate_constants, is_smooth)
                for draw, weights in zip(rows[row], row_weights, strict=True)
            ]
            for row, row_weights in boost_rows(weight_constants).items()
        }

    return score_rows


def compute_objective(accuracies):
    total, baselines = 0, suite.load_baselines()
    for row, draws in accuracies.items():
        overall, average, thin = np.nan_to_num(np.mean(draws, axis=0))
        if row == MOTORWAY_ROW:
            total -= max(0, MOTORWAY_FLOOR - overall)
            continue
        total += (overall + average + thin / 2) * (0.5 if row in EXTRA_ROWS else 1)
        floor = max(baselines.get(row, [0])[0], suite.CLASSIC_ROWS.get(row, 0)) - FLOOR_MARGIN
        total -= FLOOR_PENALTY * max(0, floor - overall)
    return total


def search_constants(rows):
    """Run the compass search of Hooke and Jeeves (1961), with a ridge towards `START`."""
    score_rows = make_scorer(rows, is_smooth=True)

    def evaluate_values(values):
        ridge = RIDGE * np.sum(((values - START) / STEPS) ** 2)
        return compute_objective(score_rows(values)) - ridge

    values, best = START, evaluate_values(START)
    for scale in (1, 1, 1, 0.5, 0.5, 0.25):
        for step in scale * np.array([COUPLED_STEP, *np.diag(STEPS)[::-1]]):
            for direction in (step, -step):
                previous_best = best
                while (objective := evaluate_values(values + direction)) > best:
                    values, best = values + direction, objective
                if best > previous_best:
                    break
    return values


def get_site(row):
    return row[0].split("_")[0]  # the two Slovenian scenes show the same ground


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", help="a directory for the learners' margins")
    rows = joblib.Memory(parser.parse_args().cache, verbose=0).cache(fit_rows)()
    sampled = {row: list(map(subsample_draw, draws)) for row, draws in rows.items()}
    sites = [None, *sorted(set(map(get_site, rows)))]
    choices = joblib.Parallel(-1)(
        joblib.delayed(search_constants)(
            {row: draws for row, draws in sampled.items() if get_site(row) != site}
        )
        for site in sites
    )
    held_out = {}
    for site, values in zip(sites[1:], choices[1:], strict=True):
        site_rows = {row: draws for row, draws in rows.items() if get_site(row) == site}
        held_out |= make_scorer(site_rows, is_smooth=False)(values)
    print(*split_constants(choices[0].round(3)), sep="\n")
    print_header(
        "constants", "overall", "worst row", "average", "thin", "classic rows", "worst of them",
        "motorways",
    )  # fmt: skip
    score_rows = make_scorer(rows, is_smooth=False)
    results = {
        "shipped": score_rows(np.array([*WeightConstants(), *GateConstants()])),
        "from all scenes": score_rows(choices[0]),
        "leave-one-scene-out": held_out,
    }
    for name, accuracies in results.items():
        changes = suite.compute_classic_changes(accuracies)
        print_row(
            name, *suite.format_leads(suite.compute_leads(accuracies)), f"{changes.mean():+.1f}",
            f"{changes.min():+.1f}", f"{np.mean(accuracies[MOTORWAY_ROW], axis=0)[0]:.0f}%",
        )  # fmt: skip
    print_header("scene", "protocol", "overall lead, leave-one-scene-out")
    for row, leads in zip(suite.load_baselines(), suite.compute_leads(held_out), strict=True):
        print_row(*row, f"{leads[0]:+.1f}")
    print("Classic rows:", suite.compute_classic_changes(held_out).round(1))
