import base64
import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import RidgeClassifier

import hypermargin as hm
from hypermargin.io.legend import Legend


class PageParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def decode_images(self):
        data = (re.fullmatch(r"data:image/\w+;base64,(.*)", link)[1] for link in self.links)
        return [Image.open(io.BytesIO(base64.b64decode(text))) for text in data]


def test_map_report_is_self_contained_and_escapes_class_names(synthetic_scene, cli_runner):
    legend = Legend.from_ids(synthetic_scene.ids, ["<script>x()</script>", "$a_{b$", "Forêt"])
    hm.write_map("named.tif", synthetic_scene.train, hm.read_scene("cube.tif"), legend)
    summary = cli_runner.run_json("classify cube.tif --labels named.tif -o map.tif --report r.html")
    page = PageParser("r.html")
    assert "script" not in page.tags
    for text in [*legend.names, summary["accuracy_method"], f"{summary['overall_accuracy']:.1%}"]:
        assert text in page.text
    _, classes, *other_images = page.decode_images()
    assert len(other_images) == 5  # confidence, unknown ground, labels, spectra and rounds
    rgb = np.asarray(classes.convert("RGB"))
    for class_id, colour in zip(legend.ids, legend.colours, strict=True):
        class_mask = (rgb == list(bytes.fromhex(colour[1:]))).all(axis=2)
        np.testing.assert_array_equal(
            class_mask, synthetic_scene.read_raster("map.tif") == class_id
        )


def test_large_scene_report_downsamples_images_and_quotes_call(synthetic_scene):
    synthetic_scene.write_raster("cube.tif", np.tile(synthetic_scene.cube, (1, 60, 1)))
    synthetic_scene.write_raster("train.tif", np.pad(synthetic_scene.train, [(0, 0), (0, 59 * 60)]))
    hm.classify("cube.tif", "train.tif", method=RidgeClassifier(), report="r.html")
    page = PageParser("r.html")
    assert [image.size for image in page.decode_images()[:3]] == [(900, 10)] * 3
    call = "scene='cube.tif', labels='train.tif', method=RidgeClassifier(), report='r.html'"
    assert f"hypermargin.classify({call})" in page.text


def test_one_pixel_per_class_omits_undefined_metrics(synthetic_scene, cli_runner):
    labels = np.zeros_like(synthetic_scene.train)
    labels[5, 5:30:10] = synthetic_scene.truth[5, 5:30:10]
    synthetic_scene.write_raster("one.tif", labels)
    command = "classify cube.tif --labels one.tif --report r.html --overwrite"
    assert cli_runner.run_json(command)["rounds"][0]["error"] is None
    assert "No label could be held out" in Path("r.html").read_text()
    assert "nan" not in cli_runner.run(command, "--bags", 2, "--test", "truth.tif").stdout
