import subprocess
import sys

import pytest


def test_help_imports_no_heavy_modules():
    script = "import sys, hypermargin.cli.app as a\ntry: a.main()\nfinally: print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script, "--help"], capture_output=True, text=True
    )
    output_tokens = set(process.stdout.split())
    assert {
        "demo",
        "classify",
        "label",
        "evaluate",
        "fit",
        "predict",
        "select",
        "score",
        "info",
    } <= output_tokens
    assert not output_tokens & {"numpy", "numba", "rich", "pandas", "rasterio", "matplotlib"}


@pytest.mark.parametrize("workflow", ["classify", "predict", "evaluate"])
def test_scene_commands_avoid_slow_imports(workflow):
    script = f"import sys, hypermargin.workflows.scene.{workflow}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "xarray", "h5py", "matplotlib", "scipy.stats", "sklearn.metrics"} & set(
        modules
    )
