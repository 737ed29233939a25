"""Measure the labelling aids: suggestions, grown regions, and the page's delay after a stroke.

python benchmarks/labelling.py [suggestions] [regions] [page]

suggestions  from two labels a class, five batches of two a class: suggested, or drawn at random
regions      regions grown from three pixels inside each class, against the ground truth
page         the time in Chromium from the end of a stroke to the new map, with all of Pavia in view
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from common import (
    compute_geometric_mean,
    get_data_path,
    load_cube,
    print_header,
    print_row,
    run_parts,
)
from scipy import ndimage
from suite import load_truth

import hypermargin as hm
from hypermargin.core.windows import ArraySource
from hypermargin.spatial.labelling.region_growing import grow_region

# The suite's scenes with ground truth on at least a sixth of their pixels, in more than polygons.
DENSE_SCENES = [
    *("indian_pines", "pavia_university", "jasper_ridge", "san_diego"),
    *("berlin_hymap", "enmap_potsdam", "slovenia_date4", "slovenia_stack"),
]
SEEDS = range(100, 105)  # tuning used the seeds 0 to 7


def simulate_labelling(cube, truth, seed, is_suggested):
    """Return the error, in %, on the pixels that are still unlabelled after five batches."""
    rng, classes, labels = np.random.default_rng(seed), np.unique(truth[truth > 0]), truth * 0

    def add_labels(positions):
        labels[tuple(positions.T)] = truth[tuple(positions.T)]

    for class_id in classes:
        add_labels(rng.permutation(np.argwhere(truth == class_id))[:2])
    for _ in range(5):
        if is_suggested:
            model = hm.SpatialBoost().fit(cube, labels)
            add_labels(hm.suggest_labels(model, cube, labels, 2 * len(classes), truth > 0))
        else:
            add_labels(rng.permutation(np.argwhere(truth != labels))[: 2 * len(classes)])
    return 100 * np.mean((hm.SpatialBoost().fit_predict(cube, labels) != truth)[truth != labels])


def load_scene(scene):
    cube = load_cube(scene)
    return cube, load_truth(scene) * np.isfinite(cube).all(axis=2)


def measure_suggestions():
    print_header("scene", "error with random labels", "with suggestions", "ratio")
    ratios = []
    for scene in DENSE_SCENES:
        cube, truth = load_scene(scene)
        errors = [
            np.mean([simulate_labelling(cube, truth, seed, is_suggested) for seed in SEEDS])
            for is_suggested in (False, True)
        ]
        ratios.append(errors[1] / errors[0])
        print_row(f"`{scene}`", *(f"{value:.2f}" for value in (*errors, ratios[-1])))
    print_row("geometric mean", "", "", f"{compute_geometric_mean(ratios):.2f}")


def measure_regions():
    print_header("scene", "purity", "part of the field")
    rng = np.random.default_rng(SEEDS[0])
    for scene in DENSE_SCENES:
        (cube, truth), trials = load_scene(scene), []
        for class_id in np.unique(truth[truth > 0]):
            fields = ndimage.label(truth == class_id)[0]
            for row, col in rng.permutation(np.argwhere(ndimage.binary_erosion(fields)))[:3]:
                window, mask = grow_region(ArraySource(cube), row, col)
                classes, field = truth[window.slices], fields[window.slices] == fields[row, col]
                trials.append(
                    [np.mean(classes[mask & (classes > 0)] == class_id), mask[field].mean()]
                )
        print_row(f"`{scene}`", *(f"{value:.0%}" for value in np.mean(trials, axis=0)))


def measure_page(stroke_count=27):
    from playwright.sync_api import sync_playwright

    truth, rng = load_truth("pavia_university"), np.random.default_rng(0)
    scene = get_data_path("scenes", "pavia_university", "cube.tif")
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        server = hm.label(scene, Path(directory) / "labels.gpkg", browser=False, wait=False)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(server.url)
        for class_id in range(1, 10):
            page.get_by_label("New class").fill(f"class {class_id}")
            page.keyboard.press("Enter")
            page.locator(".class-row").nth(class_id - 1).wait_for()
        print_header(
            "strokes", "labelled pixels", "preview: median s", "longest", "exact: median s"
        )
        seconds = []
        for index in range(stroke_count):
            page.locator(".class-row").nth(index % 9).click()
            row, col = rng.choice(np.argwhere(truth == index % 9 + 1)).tolist()
            # Each stroke follows at once, so it interrupts the exact map or the accuracy estimate.
            seconds.append(time_stroke(page, server.session, row, col, index % 2))
            if index % 9 == 8:
                pixel_count = sum(item.pixel_count for item in server.session.state.classes)
                preview, exact = np.transpose(seconds[-9:])
                values = np.nanmedian(preview), np.nanmax(preview), np.nanmedian(exact)
                print_row(f"{index - 7} to {index + 1}", pixel_count, *(f"{x:.2f}" for x in values))
        browser.close()
        server.close()


def time_stroke(page, session, row, col, needs_exact_map):
    """Paint about 60 pixels, and return the seconds until the preview and the exact map show."""
    x, y = page.evaluate(
        """([row, col]) => {
            const {x, y} = viewer.map.latLngToContainerPoint([-row, col]);
            const box = viewer.element.getBoundingClientRect();
            return [x + box.left, y + box.top];
        }""",
        [row, col],
    )
    page.mouse.move(x - 6, y - 6)
    page.mouse.down()
    page.mouse.move(x + 6, y + 6, steps=5)
    previous_update, start = session.live_map.update, time.perf_counter()
    page.mouse.up()
    while (update := session.live_map.update) is previous_update or not update.is_previewed:
        if update is not previous_update and update.labels is None:
            time.sleep(3)  # as a person would, before the first stroke of a second class
            return [np.nan] * 2  # one class gives no map
        time.sleep(0.005)
    seconds = [wait_for_layer(page, session.live_map.revision) - start]
    if not needs_exact_map:
        return [*seconds, np.nan]
    while not update.is_view_mapped:
        time.sleep(0.005)
    return [*seconds, wait_for_layer(page, session.live_map.revision) - start]


def wait_for_layer(page, revision):
    page.wait_for_function(
        "revision => +document.querySelector('.map-layer')?.src.split('=').pop() >= revision",
        arg=revision,
    )
    return time.perf_counter()


if __name__ == "__main__":
    run_parts(__doc__, suggestions=measure_suggestions, regions=measure_regions, page=measure_page)
