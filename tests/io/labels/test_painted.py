import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

import hypermargin as hm
from tests.io.labels.helpers import get_counts_by_name


@pytest.mark.parametrize(
    ("mode", "background"),
    [("RGB", "black"), ("RGB", "white"), ("RGBA", (0, 0, 0, 0)), ("P", "white")],
)
def test_painted_png_has_one_class_per_colour(tmp_path, scene, mode, background):
    image = Image.new(mode, (10, 12), background)
    ImageDraw.Draw(image).rectangle((0, 0, 3, 3), "red")
    ImageDraw.Draw(image).rectangle((8, 8, 9, 9), "blue")
    ImageDraw.Draw(image).point((0, 11), "lime")
    image.save(tmp_path / "x.png")
    labels = hm.read_labels(tmp_path / "x.png", scene)
    assert get_counts_by_name(labels) == {"#ff0000": 16, "#0000ff": 4}
    assert "Left out 1 pixel" in labels.notes[-1]
    assert labels.legend.get_colour(labels.ids[8, 8]) == "#0000ff"


def test_blended_colours_are_excluded_and_jpeg_is_rejected(tmp_path):
    image = Image.new("RGB", (240, 240), "white")
    ImageDraw.Draw(image).ellipse((10, 10, 110, 130), "red")
    ImageDraw.Draw(image).ellipse((120, 100, 220, 230), "green")
    image = image.reduce(4)
    image.save(tmp_path / "x.png")
    image.save(tmp_path / "renamed.png", "jpeg")
    assert hm.read_labels(tmp_path / "x.png").legend.names == ("#008000", "#ff0000")
    with pytest.raises(hm.InputError, match="JPEG"):
        hm.read_labels(tmp_path / "renamed.png")


def test_greyscale_png_is_read_as_ids(tmp_path, scene, truth):
    Image.fromarray(truth).save(tmp_path / "x.png")
    assert_array_equal(hm.read_labels(tmp_path / "x.png", scene), truth)
    uint8_ids = np.minimum(truth, 12).astype(np.uint8)
    Image.fromarray(uint8_ids).convert("RGB").save(tmp_path / "rgb.png")
    assert_array_equal(hm.read_labels(tmp_path / "rgb.png", scene), uint8_ids)
