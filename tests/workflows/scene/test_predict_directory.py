from pathlib import Path

import numpy as np
import pandas as pd

import hypermargin as hm


def test_directory_writes_maps_and_fractions_and_reports_failures(
    synthetic_scene, cli_runner, saved_model
):
    synthetic_scene.write_raster("scans/=good.tif", synthetic_scene.cube)
    synthetic_scene.write_raster(
        "scans/pure.tif", synthetic_scene.make_cube(np.full((20, 20), 300), noise=10)
    )
    synthetic_scene.write_raster("scans/fewer.tif", synthetic_scene.cube[..., :3])
    synthetic_scene.write_raster("scans/dim.tif", synthetic_scene.cube / 10_000)
    Path("scans/cut.tif").write_bytes(Path("cube.tif").read_bytes()[:5000])
    result = cli_runner.run(
        "predict m.hm scans -o maps --confidence maps --report r.html", status=1
    )
    errors = [line.split()[1] for line in result.stderr.splitlines() if line.startswith("Error")]
    assert errors == ["cut.tif", "dim.tif", "fewer.tif"]
    assert {path.name for path in Path("maps").glob("*[fv]")} == {
        *(f"{name}{suffix}.tif" for name in ("=good", "pure") for suffix in ("", "_confidence")),
        "class_shares.csv",
    }
    class_map = synthetic_scene.read_raster("maps/=good.tif")
    np.testing.assert_array_equal(class_map, saved_model.predict(hm.read_scene("cube.tif")))
    fractions = pd.read_csv("maps/class_shares.csv")
    assert fractions["scan"].tolist() == ["'=good.tif", "pure.tif"]
    expected = [[np.mean(class_map == i) for i in synthetic_scene.ids], [0, 0, 1]]
    np.testing.assert_allclose(fractions[["1", "10", "300"]], expected, atol=1e-5)


def test_directory_scans_with_same_stem_get_distinct_maps(synthetic_scene, cli_runner, saved_model):
    synthetic_scene.write_raster("scans/a.tif", synthetic_scene.cube)
    np.save("scans/a.npy", synthetic_scene.cube[:10])
    summary = cli_runner.run_json("predict m.hm scans -o maps")
    assert [Path(scan["map"]).name for scan in summary["scans"]] == ["a.npy.tif", "a.tif.tif"]
