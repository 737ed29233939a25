"""Write each scene's draws.npz, and the baselines in suite.csv, into HYPERMARGIN_DATA.

python benchmarks/make_draws.py [draws] [baselines] [--scenes NAME...] [--overwrite]

docs/data.md says which of the manual's draws this reproduces exactly.
"""

import argparse
import sys

import common
import numpy as np
import pandas as pd
import suite
from scipy import ndimage
from spatialboost import score_baselines

from hypermargin.evaluation.protocols import split_labels

SUITE_SCENES = {
    "polygons": [
        "berlin_hymap", "jasper_ridge", "slovenia_stack", "slovenia_date4", "enmap_potsdam",
        "san_diego", "indian_pines", "pavia_university",
    ],
    "fields": [
        "amazon_sentinel2", "chiapas_1999", "gewata", "hong_kong_2014", "salami_day06",
        "indian_pines",
    ],
    "per_class_10": ["berlin_hymap", "jasper_ridge", "slovenia_stack"],
    "fixed": ["north_carolina"],
}  # fmt: skip
SUITE_ROWS = [(scene, protocol) for protocol, scenes in SUITE_SCENES.items() for scene in scenes]
PAPER_ROWS = [*suite.CLASSIC_ROWS, ("indian_pines", "patches_5pct")]
SEEDS = dict.fromkeys(SUITE_ROWS, range(100, 105)) | dict.fromkeys(PAPER_ROWS, range(10))
# A published split is read from the label maps PREFIXtrain and PREFIXtest.
FIXED_PREFIXES = {"fixed": "", "fixed_3921": "", "fixed_695": "695_", "fixed_dase": "dase_"}
PAVIA_MEADOWS_CLASS = 2


def split_pavia_patches(truth, seed):
    """Return Kyriakidis's split: 5×5 patches around 20 centres a class, and 70 for Meadows."""
    rng, centres = np.random.default_rng(seed), np.zeros(truth.shape, bool)
    for label in np.unique(truth[truth > 0]):
        centre_count = 70 if label == PAVIA_MEADOWS_CLASS else 20
        centres.flat[rng.choice(np.flatnonzero(truth == label), centre_count, replace=False)] = True
    training_mask = ndimage.maximum_filter(centres, 5)
    return truth * training_mask, truth * ~training_mask


def make_draws(scene, protocol):
    """Return the (train, test) label maps of each draw; none if a published split is absent."""
    truth, seeds = suite.load_truth(scene), SEEDS[scene, protocol]
    if protocol in FIXED_PREFIXES:
        stems = [FIXED_PREFIXES[protocol] + part for part in ("train", "test")]
        if any(common.has_data("scenes", scene, stems[0] + x) for x in (".mat", ".tif")):
            return [[suite.load_label_map(scene, stem) for stem in stems]]
        print(f"{scene} has no {stems[0]}.mat or .tif; skipping {protocol}.", file=sys.stderr)
        return []
    if (scene, protocol) == ("pavia_university", "patches"):
        return [split_pavia_patches(truth, seed) for seed in seeds]
    return [split_labels(truth, protocol, seed) for seed in seeds]


def check_output_path(path, overwrite):
    if path.exists() and not overwrite:
        sys.exit(f"{path} exists. Add --overwrite to replace it.")
    return path


def write_draws(scenes, overwrite):
    paths = {
        scene: check_output_path(common.get_data_path("scenes", scene) / "draws.npz", overwrite)
        for scene in scenes
    }
    for scene, path in paths.items():
        arrays = {}
        for protocol in (row[1] for row in SEEDS if row[0] == scene):
            if draws := make_draws(scene, protocol):
                arrays[f"{protocol}_train"], arrays[f"{protocol}_test"] = np.stack(draws, axis=1)
        np.savez_compressed(path, **arrays)
        print(path)


def write_baselines(scenes, overwrite):
    path = check_output_path(common.get_data_path() / "suite.csv", overwrite)
    records = [
        (*row, *score_baselines(row[0], common.load_draws(*row)[: suite.SUITE_DRAW_COUNT]))
        for row in SUITE_ROWS
        if row[0] in scenes
    ]
    columns = ["scene", "protocol", "baseline_overall", "baseline_average", "baseline_thin"]
    pd.DataFrame(records, columns=columns).to_csv(path, index=False, float_format="%.1f")
    print(path)


if __name__ == "__main__":
    parts = {"draws": write_draws, "baselines": write_baselines}
    scene_names = sorted({scene for scene, _ in SEEDS})
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--scenes", nargs="+", choices=scene_names, default=scene_names)
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.scenes, arguments.overwrite)
