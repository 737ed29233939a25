import pytest
from PIL import Image


def test_demo_outperforms_pixel_svm_and_writes_image(cli_runner, tmp_path):
    pytest.importorskip("tensorly")
    summary = cli_runner.run_json("demo -o", tmp_path / "demo")
    assert summary["overall_accuracy"] > 0.93 > 0.75 > summary["methods"]["svm"]["overall_accuracy"]
    assert Image.open(summary["outputs"]["picture"]).width > 1000
    assert "already exists" in cli_runner.run("demo -o", tmp_path / "demo", status=1).stderr
