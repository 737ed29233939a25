"""Measure the checks on a map: other dates, unknown ground, the label audit and sample intervals.

python benchmarks/checks.py [dates] [crops] [novelty] [audit] [sample]

dates    a model applied to another date: as it is, by default, and with five labels a class
crops    how many crops of the training scene `predict` corrects or refuses; it should do neither
novelty  each of a scene's first four classes left out, with 30 labels for every other class
audit    one labelled area given a wrong class at random
sample   how often the intervals of `assess` hold the truth of a fully labelled scene
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from common import load_cube, load_draws, print_header, print_row, run_parts
from sklearn.metrics import roc_auc_score
from suite import load_truth

import hypermargin as hm
from hypermargin.evaluation.folds import find_fields
from hypermargin.evaluation.protocols import split_labels

DATE_PAIRS = [
    ("chiapas_1999", "chiapas_2002"),
    ("hong_kong_2013", "hong_kong_2014"),
    ("slovenia_date2", "slovenia_date4"),
    ("slovenia_date4", "slovenia_date2"),
    ("salami_day01", "salami_day06"),
    ("salami_day01", "salami_day28"),
]
NOVELTY_SCENES = ["amazon_sentinel2", "jasper_ridge", "berlin_hymap", "indian_pines"]
CROP_SCENES = [
    *NOVELTY_SCENES,
    *("chiapas_1999", "enmap_potsdam", "gewata", "hong_kong_2013", "north_carolina"),
    *("pavia_university", "salami_day01", "san_diego", "slovenia_date4"),
]
AUDIT_SCENES = ["amazon_sentinel2", "salami_day06", "gewata", "hong_kong_2014"]


def print_metrics(name, values, spec=".1f"):
    print_row(name, *(format(value, spec) for value in values))


def measure_dates():
    print_header("from → to", "as it is", "default", "five labels a class")
    rows = []
    for source, target in DATE_PAIRS:
        labels, cube, truth = load_truth(source), load_cube(target), load_truth(target)
        if source.startswith("slovenia"):
            labels = split_labels(labels, "per_class_100", 0)[0]
        model = hm.SpatialBoost().fit(load_cube(source), labels)
        few_labels = split_labels(truth * np.isin(truth, model.classes_), "per_class_5", 0)[0]
        results = (
            hm.predict(model, cube, test=truth, **options)
            for options in ({"adapt": False}, {}, {"labels": few_labels})
        )
        rows.append([100 * result.accuracy.overall_accuracy for result in results])
        print_metrics(f"`{source}` → `{target}`", rows[-1])
    print_metrics("mean", np.mean(rows, axis=0))


def measure_crops(crop_count=20):
    print_header("scene", "unchanged", "corrected", "refused")
    rng = np.random.default_rng(0)
    for scene in CROP_SCENES:
        cube, outcomes = load_cube(scene), Counter()
        labels = split_labels(load_truth(scene), "per_class_30", 0)[0]
        model = hm.PixelClassifier().fit(cube, labels)
        while outcomes.total() < crop_count:
            shape = (rng.uniform(0.1, 0.7, 2) * cube.shape[:2]).astype(int).clip(min=20)
            top, left = rng.integers(0, cube.shape[:2] - shape + 1)
            crop = cube[top : top + shape[0], left : left + shape[1]]
            if np.isfinite(crop).all(axis=2).mean() > 0.7:
                try:
                    outcomes[hm.predict(model, crop).adaptation.correction is not None] += 1
                except hm.InputError:
                    outcomes["refused"] += 1
        print_row(f"`{scene}`", *(outcomes[key] for key in (False, True, "refused")))


def measure_novelty(draw_count=3):
    print_header("scene", "AUC", "flagged: trained classes", "left-out class")
    rows = []
    for scene in NOVELTY_SCENES:
        cube, truth, trials = load_cube(scene), load_truth(scene), []
        for class_id in np.unique(truth[truth > 0])[:4]:
            for seed in range(10, 10 + draw_count):
                train = split_labels(truth * (truth != class_id), "per_class_30", seed)[0]
                result = hm.classify(cube, train, estimate=False)
                is_tested = (truth > 0) & (train == 0) & (result.map > 0)
                scores = result.statistics.preview_novelty[is_tested]  # these scenes are small
                is_unknown = truth[is_tested] == class_id
                flagged = np.mean(scores[~is_unknown] > 1), np.mean(scores[is_unknown] > 1)
                trials.append([roc_auc_score(is_unknown, scores), *flagged])
        rows.append(np.mean(trials, axis=0))
        print_metrics(f"`{scene}`", rows[-1], ".3f")
    print_metrics("mean", np.mean(rows, axis=0), ".3f")


def measure_audit(trial_count=20):
    print_header("scene", "areas", "wrong area is first", "is listed", "listed without one")
    for scene in AUDIT_SCENES:
        cube, truth, rng = load_cube(scene), load_truth(scene), np.random.default_rng(0)
        positions, ids = np.argwhere(truth > 0), truth[truth > 0]
        fields, ranks = find_fields(positions, ids), []
        for _ in range(trial_count):
            is_wrong = fields == rng.integers(fields.max() + 1)
            labels = truth.copy()
            labels[tuple(positions[is_wrong].T)] = rng.choice(np.setdiff1d(ids, ids[is_wrong]))
            areas = hm.classify(cube, labels).summary()["audit"]["contradicted"]
            is_changed = [(labels != truth)[area["row"], area["column"]] for area in areas]
            ranks.append(is_changed.index(True) if any(is_changed) else np.inf)
        counts = np.sum(np.equal(ranks, 0)), np.isfinite(ranks).sum()
        clean_count = len(hm.classify(cube, truth).summary()["audit"]["contradicted"])
        cells = (f"{count} of {trial_count}" for count in counts)
        print_row(f"`{scene}`", fields.max() + 1, *cells, clean_count)


def measure_samples(trial_count=200, point_count=400):
    print_header("scene", "true accuracy", "estimate", "intervals that hold: accuracy", "areas")
    for scene in "slovenia_date4", "jasper_ridge":
        truth = load_truth(scene)
        class_map = hm.SpatialBoost().fit_predict(
            load_cube(scene), load_draws(scene, "polygons")[0][0]
        )
        class_map = class_map * (truth > 0)
        accuracy, trials = np.mean((class_map == truth)[truth > 0]), []
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "points.csv"
            for seed in range(trial_count):
                hm.sample(class_map, path, count=point_count, seed=seed, overwrite=True)
                points = pd.read_csv(path)
                points["reference_class"] = truth[points["row"], points["column"]]
                points.to_csv(path, index=False)
                summary = hm.assess(class_map, path).summary()
                areas = [
                    (np.sum(truth == row["value"]), *row["estimated_pixels_interval"])
                    for row in summary["classes"]
                ]
                holds = [
                    low <= x <= high for x, low, high in [(accuracy, *summary["interval"]), *areas]
                ]
                trials.append([summary["overall_accuracy"], holds[0], np.mean(holds[1:])])
        print_metrics(f"`{scene}`", [accuracy, *np.mean(trials, axis=0)], ".1%")


if __name__ == "__main__":
    run_parts(
        __doc__,
        dates=measure_dates,
        crops=measure_crops,
        novelty=measure_novelty,
        audit=measure_audit,
        sample=measure_samples,
    )
