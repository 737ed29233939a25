import numpy as np
import pytest
from PIL import Image
from shapely import Point
from sklearn.datasets import load_iris

import hypermargin as hm


def get_metadata(cli_runner, *arguments):
    """Return the JSON output of ``info``, after checking that its text output succeeds too."""
    cli_runner.run("info", *arguments)
    return cli_runner.run_json("info", *arguments)


def test_scene_metadata_and_preview(cli_runner, envi, cube, tmp_path):
    cube[:3] = -1
    path = envi(cube, "data ignore value = -1\nbbl = {1,0,1,1,1}\nwavelength = {.4,.5,.6,.7,.8}")
    metadata = get_metadata(cli_runner, path)
    assert (metadata["bands"], metadata["bands_used"]) == (5, "1,3-5")
    assert metadata["valid_share"] == 0.75
    assert "400 to 800 nm" in cli_runner.run("info --picture view.png", path).stdout
    opacity = np.asarray(Image.open(tmp_path / "view.png"))[:, :, 3]
    assert not opacity[:3].any() and opacity[3:].all()
    assert "--overwrite" in cli_runner.run("info --picture view.png", path, status=1).stderr


def test_label_file_metadata(cli_runner, raster, features):
    path = raster("truth.tif", np.array([[0, 3, 3, 9]], np.uint8))
    classes = get_metadata(cli_runner, path)["classes"]
    assert [(row["id"], row["pixels"]) for row in classes] == [(3, 2), (9, 1)]
    path = features([(Point(i, 1), {"cover": "ab"[i // 2], "site": i % 2}) for i in range(3)])
    assert "cover (2 values" in get_metadata(cli_runner, path)["notes"][0]
    classes = get_metadata(cli_runner, path, "--class-field", "cover")["classes"]
    assert classes[0] == {"name": "a", "features": 2}


def test_model_file_metadata(cli_runner, cube, tmp_path):
    path, table = tmp_path / "model.hm", load_iris(as_frame=True).frame
    labels = np.arange(120).reshape(12, 10) % 3
    hm.save(
        hm.PixelClassifier(hm.ProximalSVC()).fit(hm.read_scene(cube, bands="2-4"), labels), path
    )
    metadata = get_metadata(cli_runner, path)
    assert (metadata["bands"], metadata["bands_used"]) == (5, "2-4")
    hm.save(hm.ProximalSVC().fit(table.iloc[:, :4], table["target"]), path)
    assert get_metadata(cli_runner, path)["classes"] == [0, 1, 2]


@pytest.mark.parametrize("content", [None, b"", b"neither this nor that"])
def test_unreadable_file_prints_one_error(cli_runner, tmp_path, content):
    if content is not None:
        (tmp_path / "x.tif").write_bytes(content)
    result = cli_runner.run("info", tmp_path / "x.tif", status=None)
    assert result.exit_code == 1
    assert result.stderr.count("\n") == 1 and "x.tif" in result.stderr
