"""The accuracy suite: its rows, their reference figures, and the scoring of a map."""

from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import rasterio
from common import get_data_path, has_data, load_cube, load_draws, read_mat
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from hypermargin.evaluation.metrics import MIN_THIN_PIXEL_COUNT, find_thin_pixels

SUITE_DRAW_COUNT = 5
# Overall accuracy of release 0.1.0, in %, over all draws of the protocols that papers use.
CLASSIC_ROWS = {
    ("indian_pines", "per_class_10"): 91.20,
    ("indian_pines", "per_class_30"): 97.77,
    ("indian_pines", "patches_3pct"): 98.26,
    ("indian_pines", "fixed_695"): 99.11,
    ("indian_pines", "fixed_dase"): 96.18,
    ("indian_pines", "fields"): 48.67,
    ("pavia_university", "per_class_10"): 96.31,
    ("pavia_university", "per_class_30"): 99.27,
    ("pavia_university", "patches"): 99.06,
    ("pavia_university", "fixed_3921"): 86.82,
    ("enmap_potsdam", "per_class_30"): 66.67,
    ("san_diego", "per_class_30"): 98.36,
}
MOTORWAY_SCENE, MOTORWAY_CLASS = "north_carolina", 2
# (row, column) waypoints, read from the false-colour image.
_MOTORWAYS = [
    [(103, 58), (153, 101), (193, 129), (212, 213), (204, 269), (187, 320), (196, 359)],
    [(204, 399), (202, 460)],
    [(148, 106), (125, 168), (97, 207)],
    [(193, 28), (170, 67)],
    [(103, 58), (64, 69)],
]


@cache
def load_baselines():
    """Load each suite row's best (overall, average, thin) accuracy of four baselines, in %."""
    table = pd.read_csv(get_data_path("suite.csv"), index_col=["scene", "protocol"])
    columns = table[["baseline_overall", "baseline_average", "baseline_thin"]]
    return dict(zip(table.index, columns.to_numpy(), strict=True))


def load_label_map(scene, stem):
    if has_data("scenes", scene, f"{stem}.mat"):
        return read_mat(scene, f"{stem}.mat")
    with rasterio.open(get_data_path("scenes", scene, f"{stem}.tif")) as file:
        return file.read(1)


@cache
def load_truth(scene):
    return load_label_map(scene, "truth")


def load_row_draws(row):
    """Load the draws that the suite or the classic table uses; the suite takes the first five."""
    return load_draws(*row)[: None if row in CLASSIC_ROWS else SUITE_DRAW_COUNT]


def compute_metric_weights(scene, test):
    """Return (3, test pixels) weights of correct pixels in overall, average and thin accuracy."""
    classes, is_thin = test[test > 0], find_thin_pixels(load_truth(scene))[test > 0]
    thin_weights = is_thin * (1.0 if is_thin.sum() >= MIN_THIN_PIXEL_COUNT else np.nan)
    weights = np.array([np.ones(len(classes)), 1 / np.bincount(classes)[classes], thin_weights])
    return 100 * weights / weights.sum(axis=1, keepdims=True)


def compute_leads(accuracies):
    """Return (suite rows, 3) leads over the baselines, from each row's (draws, 3) accuracies."""
    return np.array(
        [
            np.mean(accuracies[row][:SUITE_DRAW_COUNT], axis=0) - baseline
            for row, baseline in load_baselines().items()
        ]
    )


def compute_classic_changes(accuracies):
    """Return each classic row's change in overall accuracy since release 0.1.0."""
    return np.array([np.mean(accuracies[row], axis=0)[0] - x for row, x in CLASSIC_ROWS.items()])


def format_leads(leads):
    means = np.nanmean(leads, axis=0)
    return [f"{value:+.1f}" for value in (means[0], leads[:, 0].min(), means[1], means[2])]


def trace_motorways():
    """Return a model-labelled mask: the brightest ridge in the blue band between the waypoints."""
    blue = np.nan_to_num(load_cube(MOTORWAY_SCENE)[..., 0])
    ridges = (blue - ndimage.grey_opening(blue, 5)).clip(0, 25)
    costs, indices = (ridges.ravel() + 1) ** -2, np.arange(blue.size).reshape(blue.shape)
    steps = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
    starts = np.tile(indices[1:-1, 1:-1].ravel(), (len(steps), 1))
    ends = starts + (steps @ (blue.shape[1], 1))[:, None]
    lengths = (costs[starts] + costs[ends]) * np.hypot(*steps.T)[:, None]
    graph = coo_array((lengths.ravel(), (starts.ravel(), ends.ravel())), (blue.size,) * 2).tocsr()
    mask = np.zeros(blue.shape, bool)
    for waypoints in _MOTORWAYS:
        windows = [np.s_[row - 3 : row + 4, col - 3 : col + 4] for row, col in waypoints]
        nodes = [indices[window].flat[ridges[window].argmax()] for window in windows]
        for start, node in pairwise(nodes):
            predecessors = dijkstra(graph, False, start, True)[1]
            while node != start:
                mask.flat[node], node = True, predecessors[node]
    return mask
