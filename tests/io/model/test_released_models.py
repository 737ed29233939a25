"""Models that a release saved must load, and predict as they did, in every later release."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).with_name("released_models.py")
RELEASED = Path(__file__).with_name("released")


def test_released_model_predictions_unchanged():
    errors = json.loads(subprocess.check_output([sys.executable, SCRIPT, "verify"]))
    assert len(errors) == len(list(RELEASED.glob("*/*.hm"))) > 0
    assert {name: error for name, error in errors.items() if error} == {}
