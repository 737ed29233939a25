"""The manual's ``hypermargin`` commands run on synthetic files, or at least parse."""

import re
import shlex
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import typer
from affine import Affine
from PIL import Image

from hypermargin import clinical
from hypermargin.cli.app import app
from tests.fixtures import products

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
SHELL_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These start a server that blocks, or need a GPU or a cluster.
PARSE_ONLY = re.compile(r"^label |--label\b|--device cuda|--scheduler ")
CLASS_NAMES = {1: "wheat", 10: "maize", 300: "forest"}
WRITERS = {}


def read_commands(page):
    """Return the arguments of each ``hypermargin`` command in the shell blocks of `page`."""
    return [
        shlex.split(line, comments=True)[1:]
        for language, block in SHELL_BLOCK.findall(page.read_text("utf-8"))
        if language in ("", "sh")
        for line in block.replace("\\\n", " ").splitlines()
        if line.startswith("hypermargin ")
    ]


def register_writer(*names):
    """Register a method of `ExampleFiles` as the writer of the input files `names`."""

    def add_writer(method):
        WRITERS.update(dict.fromkeys(names, method))
        return method

    return add_writer


class ExampleFiles:
    """Writers of the files that the examples take as given, all on the grid of one scene."""

    def __init__(self, scene, patients, write_envi, cli_runner):
        self.scene, self.patients = scene, patients
        self.write_envi, self.cli_runner = write_envi, cli_runner

    def make_cube(self, seed=0):
        """Return the scene with 20 bands, so that the examples have enough to select from."""
        return np.dstack([self.scene.make_cube(self.scene.truth, 4 * seed + i) for i in range(4)])

    @register_writer("scene.tif", "june.tif", "july.tif", "mosaic.tif")
    def write_scene(self, name):
        products.write_image(Path(name), self.make_cube(seed=int(name == "july.tif")), 10)

    @register_writer("B02_10m.jp2", "B08_10m.jp2", "B11_20m.jp2", "dem.tif")
    def write_band(self, name):
        step = 2 if "20m" in name else 1
        band = self.make_cube()[::step, ::step, sum(name.encode()) % 20].astype(np.uint16)
        products.write_image(Path(name), band, 10 * step)

    @register_writer("S2B_MSIL2A_20220413T150759_N0400_R025_T33XWJ.zip")
    def write_sentinel2(self, name):
        product = products.write_sentinel2(Path("sentinel2"))
        shutil.make_archive(Path(name).stem, "zip", product.parent)

    @register_writer("LC08_L2SP_195025_20130707_02_T1.tar")
    def write_landsat(self, name):
        product = products.write_landsat(Path("landsat"), np.full((20, 20), 21824))
        shutil.make_archive(Path(name).stem, "tar", product)

    @register_writer("fields.gpkg", "train.gpkg", "test.gpkg")
    def write_polygons(self, name):
        rows = (25, 35) if name == "test.gpkg" else (5, 15)
        centres = [(row, col) for row in rows for col in range(5, 60, 10)]
        transform = products.ORIGIN @ Affine.scale(10, -10)
        boxes = [
            shapely.box(*transform @ (col - 2, row + 2), *transform @ (col + 2, row - 2))
            for row, col in centres
        ]
        classes = [CLASS_NAMES[self.scene.truth[centre]] for centre in centres]
        geopandas.GeoDataFrame({"class": classes}, geometry=boxes, crs="EPSG:32633").to_file(name)

    @register_writer("map.tif", "truth.tif")
    def write_class_map(self, name):
        products.write_image(Path(name), self.scene.truth, 10)

    @register_writer("model.hm")
    def write_model(self, name):
        self.write_scene("training.tif")
        self.write_polygons("training.gpkg")
        self.cli_runner.run("classify training.tif --labels training.gpkg --save-model", name)

    @register_writer("core.hdr", "panel.hdr", "shutter.hdr")
    def write_scan(self, name):
        cube = self.make_cube()
        if reference_value := {"panel.hdr": 4000, "shutter.hdr": 100}.get(name):
            cube = np.full_like(cube[:3], reference_value)
        Path(name).parent.mkdir(exist_ok=True)
        self.write_envi(cube, data=name.replace(".hdr", ".dat"), header=name)

    @register_writer("core.png")
    def write_painted_labels(self, name):
        image = np.zeros((*self.scene.train.shape, 3), np.uint8)
        image[self.scene.train == 1], image[self.scene.train == 10] = (255, 0, 0), (0, 255, 0)
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(name)

    @register_writer("list.csv")
    def write_scan_list(self, name):
        """Write the list that the manual shows, and every file that it names."""
        page = (ROOT / "docs" / "scans.md").read_text("utf-8")
        Path(name).write_text(dict(SHELL_BLOCK.findall(page))["csv"], "utf-8")
        table = pd.read_csv(name)
        for path in table["scene"]:
            self.write_scan(path)
        for path in [*table["labels"].dropna(), *table["test"].dropna()]:
            self.write_painted_labels(path)
        for path in table["mask"].dropna():
            Path(path).parent.mkdir(exist_ok=True)
            Image.new("L", self.scene.truth.shape[::-1], 255).save(path)

    @register_writer("new_scans/")
    def write_scan_directory(self, name):
        for scan in ("c1.hdr", "c2.hdr"):
            self.write_scan(name + scan)

    @register_writer("icu.csv", "other_hospital.csv", "new_patients.csv", "a.csv", "b.csv")
    def write_cohort(self, name):
        rng, row_count = np.random.default_rng(list(name.encode())), len(self.patients)
        table = self.patients.drop(columns="outcome").rename(columns={"age": "Age"})
        died = (self.patients["outcome"] == "died").astype(int)
        for column in ("SAPS_I", "SOFA", "pulse", "sodium", "glucose", "temperature", "weight"):
            table[column] = (rng.normal(50, 10, row_count) + 4 * died).round(1)
        table["Gender"] = rng.integers(0, 2, row_count)
        if name != "new_patients.csv":
            table["target" if name in ("a.csv", "b.csv") else "died"] = died
        table.to_csv(name, index=False)

    @register_writer("admissions.csv")
    def write_score_items(self, name):
        table = pd.DataFrame({"age": [72, 45], "heart_rate": [125, 80], "gcs": [13, 15]})
        table = table.reindex(columns=list(clinical.COLUMNS["saps2"]))
        table.rename(columns={"age": "Alter"}).to_csv(name, index=False)

    def fill_sample(self, name):
        """Fill in the reference classes, which a user does between `sample` and `assess`."""
        points = geopandas.read_file(name)
        class_ids = self.scene.truth[points["row"], points["column"]]
        is_named = Path("fields.gpkg").exists()
        points["reference_class"] = [CLASS_NAMES[i] if is_named else str(i) for i in class_ids]
        points.to_file(name)


def list_inputs(arguments):
    """Return the arguments that do not follow an output option."""
    return [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if previous not in ("-o", "--save-model", "--recalibrate")
    ]


@pytest.mark.parametrize("page", list(filter(read_commands, PAGES)), ids=lambda page: page.name)
def test_shell_examples_run(page, synthetic_scene, patients, envi, cli_runner):
    Path("truth.tif").unlink()  # the fixture's is not on the grid of the sensor products
    files = ExampleFiles(synthetic_scene, patients, envi, cli_runner)
    for arguments in read_commands(page):
        if PARSE_ONLY.search(shlex.join(arguments)):
            parse_command(arguments)
            continue
        for name in list_inputs(arguments):
            if name in WRITERS and not Path(name).exists():
                WRITERS[name](files, name)
        cli_runner.run("", *arguments)
        if arguments[0] == "sample":
            files.fill_sample(arguments[arguments.index("-o") + 1])


def parse_command(arguments):
    """Check `arguments` against the command's options, without running it."""
    name, *parameters = arguments
    COMMANDS[name].make_context(name, parameters)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_inline_commands_name_real_options(page):
    """A command in a sentence may be a fragment, so only its options are checked."""
    pattern = rf"`(?:hypermargin )?({'|'.join(COMMANDS)})\s([^`]+)`"
    for name, text in re.findall(pattern, page.read_text("utf-8")):
        flags = {x for p in COMMANDS[name].params for x in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", text)) <= flags | {"--help"}, f"{name} {text}"


def test_parse_command_rejects_unknown_option():
    with pytest.raises(Exception, match="No such option"):
        parse_command(["label", "scene.tif", "--labels", "fields.gpkg", "--unknown"])
