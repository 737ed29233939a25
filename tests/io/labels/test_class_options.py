import numpy as np
import pytest
from PIL import Image

import hypermargin as hm
from tests.io.labels.helpers import get_counts_by_name

IDS = np.repeat(np.uint8([0, 1, 2, 255]), [4, 8, 12, 36]).reshape(6, 10)


@pytest.mark.parametrize("mode", ["array", "L", "RGB", "P"])
def test_255_beside_small_ids_is_ambiguous(tmp_path, mode):
    source = IDS
    if mode != "array":
        image = Image.fromarray(IDS)
        if mode == "P":
            image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[224, 224, 192] * 253])
        image.convert(mode).save(source := tmp_path / "x.png")
    with pytest.raises(hm.InputError, match="unlabelled=255"):
        hm.read_labels(source)
    for option, expected in [
        (255, {0: 4, 1: 8, 2: 12}),
        (0, {1: 8, 2: 12, 255: 36}),
        ("0,255", {1: 8, 2: 12}),
    ]:
        labels = hm.read_labels(source, unlabelled=option)
        values = dict(zip(labels.legend.ids, labels.legend.values, strict=True))
        assert {values[class_id]: count for class_id, count in labels.counts.items()} == expected


def test_grey_strokes_on_white_are_ambiguous():
    with pytest.raises(hm.InputError, match="unlabelled=255"):
        hm.read_labels(np.where(IDS == 255, IDS, IDS * 90))


def test_255_is_a_class_among_large_ids_and_in_a_written_map(tmp_path):
    assert hm.read_labels(np.array([[0, 85, 170, 255]])).legend.ids == (85, 170, 255)
    hm.write_map(tmp_path / "x.tif", IDS)
    assert hm.read_labels(tmp_path / "x.tif").legend.ids == (1, 2, 255)


@pytest.fixture
def painted(tmp_path):
    colours = np.zeros((256, 3), np.uint8)
    colours[[1, 2, 255]] = [255, 0, 0], [0, 0, 255], [255, 255, 255]
    Image.fromarray(colours[IDS]).save(tmp_path / "x.png")
    return tmp_path / "x.png"


def test_painted_classes_are_named(tmp_path, painted):
    (tmp_path / "names.csv").write_text(
        "colour;name\n#FF0000;fat, soft\n#0000ff;meat\n#000000;meat"
    )
    for option in (
        "#FF0000=fat, soft, blue=meat,000000=meat",
        {"red": "fat, soft", "#0000ff": "meat", "black": "meat"},
        tmp_path / "names.csv",
    ):
        labels = hm.read_labels(painted, class_names=option)
        assert get_counts_by_name(labels) == {"fat, soft": 8, "meat": 16}
    named = hm.read_labels(painted, class_names="red=fat")
    assert "no name for '#000000', '#0000ff'" in named.notes[-1]
    assert hm.read_labels(painted, like=named).legend == named.legend


def test_unlabelled_colour_replaces_the_background(painted):
    assert get_counts_by_name(hm.read_labels(painted, unlabelled="#ff0000")) == {
        "#000000": 4,
        "#0000ff": 12,
        "#ffffff": 36,
    }


def test_colours_painted_as_single_pixels_are_classes(tmp_path):
    image = np.zeros((9, 9, 3), np.uint8)
    image[1, 1::3, 0] = image[5, 5, 1] = 255
    Image.fromarray(image).save(tmp_path / "x.png")
    assert get_counts_by_name(hm.read_labels(tmp_path / "x.png")) == {"#00ff00": 1, "#ff0000": 3}
