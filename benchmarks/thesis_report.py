"""The tables and images of thesis.py."""

from collections import Counter

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from hypermargin.evaluation.metrics import compute_confusion
from hypermargin.report.scene.plots import paint_classes, save_panels

TITLES = {
    "svm": "SVM",
    "adaboost": "AdaBoost",
    "classic": "classic",
    "bagged": "bagged classic",
    "default": "default SpatialBoost",
}
CLASS_NAMES = {
    "indian_pines": (
        "Alfalfa, Corn-notill, Corn-mintill, Corn, Grass-pasture, Grass-trees, "
        "Grass-pasture-mowed, Hay-windrowed, Oats, Soybean-notill, Soybean-mintill, "
        "Soybean-clean, Wheat, Woods, Buildings-grass-trees-drives, Stone-steel-towers"
    ),
    "pavia_university": (
        "Asphalt, Meadows, Gravel, Trees, Metal sheets, Bare soil, Bitumen, Bricks, Shadows"
    ),
}


def format_tables(name, scene, results, draws):
    """Format as Markdown the mean accuracies over `draws` in %, then the learners and the bags."""
    names = CLASS_NAMES[scene].split(", ")
    columns = [_format_column(runs, draws, len(names)) for runs in results.values()]
    row_titles = ["draws", "overall", "overall, each draw", "average", "kappa", *names]
    rows = [["", *(TITLES[method] for method in results)], ["---"] * (len(results) + 1)]
    rows += zip(row_titles, *columns, strict=True)
    lines = [f"## {name}", "", *("| " + " | ".join(row) + " |" for row in rows), ""]
    for method, runs in results.items():
        learner_counts = Counter(entry["learner"] for run in runs for entry in run["rounds"])
        if learner_counts:
            round_counts = ", ".join(str(len(run["rounds"])) for run in runs)
            selected = ", ".join(
                f"{learner} {count}" for learner, count in sorted(learner_counts.items())
            )
            lines.append(f"- {TITLES[method]}: {round_counts} rounds; won by {selected}")
    if "bagged" in results:
        accuracies = 100 * (1 - results["bagged"][0]["test_errors"])
        lines.append("- each bag, first draw: " + ", ".join(f"{a:.1f}" for a in accuracies))
    return "\n".join([*lines, ""])


def _format_column(runs, draws, n_classes):
    confusions = [
        compute_confusion(test[test > 0], run["map"][test > 0], np.arange(1, n_classes + 1))
        for run, (_, test) in zip(runs, draws, strict=False)
    ]
    overall = [100 * confusion.overall_accuracy for confusion in confusions]
    class_accuracies = 100 * np.nanmean(
        [confusion.producers_accuracy for confusion in confusions], axis=0
    )
    return [
        str(len(runs)),
        f"{np.mean(overall):.2f}",
        ", ".join(f"{accuracy:.1f}" for accuracy in overall),
        f"{100 * np.mean([confusion.average_accuracy for confusion in confusions]):.2f}",
        f"{np.mean([confusion.kappa for confusion in confusions]):.3f}",
        *(f"{accuracy:.1f}" for accuracy in class_accuracies),
    ]


def draw_maps(path, scene, results, draw):
    """Save the first draw's labels and maps side by side."""
    train, test = draw
    maps = {"training labels": train, "test labels": test}
    maps |= {TITLES[method]: runs[0]["map"] for method, runs in results.items()}
    names = CLASS_NAMES[scene].split(", ")
    palette = colormaps["tab20" if len(names) > 10 else "tab10"]
    colours = [to_hex(palette(index)) for index in range(len(names))]
    ids = range(1, len(names) + 1)
    panels = {title: paint_classes(classes, ids, colours) for title, classes in maps.items()}
    save_panels(path, panels, names, colours)


def draw_rounds(path, results):
    """Plot the first draw's error after each round, above each round's selected learner."""
    boosters = {method: runs[0] for method, runs in results.items() if runs[0]["rounds"]}
    if not boosters:
        return
    figure = Figure(figsize=(4.5 * len(boosters), 6), layout="constrained")
    grid = figure.subplots(2, len(boosters), sharex="col", squeeze=False, height_ratios=[2, 1])
    for (error_axes, learner_axes), (method, run) in zip(grid.T, boosters.items(), strict=True):
        rounds = run["rounds"]
        round_numbers = np.arange(1, len(rounds) + 1)
        curves = {
            "the round's learner": [entry["error"] for entry in rounds],
            "training": [entry["training_error"] for entry in rounds if "training_error" in entry],
            "test": run["test_errors"],
        }
        for (label, curve), colour in zip(curves.items(), ["0.7", "C0", "C3"], strict=True):
            if len(curve):
                error_axes.plot(round_numbers, curve, ".-", color=colour, label=label)
        error_axes.set(title=TITLES[method], ylabel="error")
        error_axes.legend()
        selected = [entry["learner"] for entry in rounds]
        learners = sorted(set(selected))
        learner_axes.plot(
            round_numbers, [learners.index(learner) for learner in selected], "s", markersize=4
        )
        learner_axes.set_yticks(range(len(learners)), learners)
        learner_axes.set(xlabel="round", ylim=(-0.5, len(learners) - 0.5))
        learner_axes.xaxis.get_major_locator().set_params(integer=True)
    figure.savefig(path, dpi=110)
