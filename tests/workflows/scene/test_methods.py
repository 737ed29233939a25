"""The options that configure a method."""

import pytest

import hypermargin as hm
from hypermargin.workflows.scene.methods import make_classifier

CLASSIFY = "classify cube.tif --labels train.tif --no-estimate --save-model m.hm"


@pytest.mark.parametrize(("text", "expected"), [("0", 0), ("0.7", 0.7), ("Auto", "auto")])
def test_smoothing_reaches_the_saved_model(synthetic_scene, cli_runner, text, expected):
    summary = cli_runner.run_json(f"{CLASSIFY} --smoothing {text}")
    model = hm.load("m.hm")
    assert model.smoothing == expected
    assert summary["smoothing"] == model.smoothing_
    assert expected == "auto" or model.smoothing_ == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--smoothing 5", "--smoothing 5 is invalid"),
        ("--smoothing 0.5 --method svm", "--smoothing applies to spatialboost"),
    ],
)
def test_invalid_smoothing_raises_before_reading(cli_runner, flags, message):
    assert message in cli_runner.run(f"{CLASSIFY} {flags}", status=1).stderr


def test_smoothing_applies_to_bags_and_leaves_the_template_unchanged():
    template = hm.SpatialBoost(smoothing=0.9)
    assert make_classifier(template, bags=2, smoothing=0.2).estimator.smoothing == 0.2
    assert make_classifier(template).smoothing == template.smoothing == 0.9
