"""Jobs and estimators on xarray, rasterio and GeoPandas objects, and the results' views."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import hypermargin as hm

OPTIONS = {"method": "svm", "estimate": False}


@pytest.fixture
def frame(synthetic_scene):
    labels = hm.read_labels("train.tif", class_names={1: "<b>a", 10: "b $x$", 300: "c"})
    hm.write_map("train.gpkg", labels, hm.read_scene("cube.tif"))
    return geopandas.read_file("train.gpkg")[["class", "geometry"]].to_crs(4326)


def test_objects_give_the_same_results_as_files(frame):
    expected = hm.classify("cube.tif", "train.gpkg", class_field="class", **OPTIONS)
    array = rioxarray.open_rasterio("cube.tif", chunks=16)
    with rasterio.open("cube.tif") as dataset:
        for scene in (array, array.to_dataset("band"), dataset):
            assert_array_equal(hm.classify(scene, frame, **OPTIONS).map, expected.map)
            assert_array_equal(hm.predict(expected, scene).map, expected.map)
            assert_array_equal(expected.model.predict(scene), expected.map)
            with pytest.raises(hm.HypermarginError, match="replace the input"):
                hm.write_map("cube.tif", expected.map, scene)
    model = hm.SpatialBoost()
    assert np.mean(model.fit_predict(array, frame) == expected.map) > 0.8
    assert model.legend_.names == expected.legend.names
    assert hm.evaluate(array, frame, "per_class_10", ["svm"], repeats=1).summary()["methods"]
    assert hm.select(array, labels=frame, count=2, estimate=False).summary()["bands"]


def test_map_as_data_array_round_trips(frame, synthetic_scene):
    result = hm.classify("cube.tif", frame, **OPTIONS)
    array = result.to_xarray()
    assert array.sel(x=500_015, y=3_999_975) == result.map[2, 1]
    array.rio.to_raster("map.tif")
    assert_array_equal(synthetic_scene.read_raster("map.tif"), result.map)
    hm.write_map("flipped.tif", array[::-1], result.scenes[0])
    assert_array_equal(synthetic_scene.read_raster("flipped.tif"), result.map)
    assert hm.read_labels("flipped.tif").legend.colours == result.legend.colours
    array.to_netcdf("map.nc")
    for source in (array[::-1].T, "map.nc"):
        labels = hm.read_labels(source, result.scenes[0])
        assert_array_equal(labels, result.map)
        assert labels.legend.names == result.legend.names
    with pytest.raises(hm.InputError, match="keep_map=True"):
        hm.predict(result, "cube.tif", keep_map=False).to_xarray()


def test_plot_and_html(frame):
    result, figure = hm.classify("cube.tif", frame, **OPTIONS), Figure(layout="compressed")
    axes = figure.subplots()
    assert result.plot(axes) is figure
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    for row, col in [(5, 5), (35, 15), (25, 55)]:
        x, y = axes.transData.transform(result.scenes[0].grid.transform @ (col + 0.5, row + 0.5))
        pixel = np.asarray(canvas.buffer_rgba())[-int(y), int(x)]
        assert to_hex(pixel / 255) == result.legend.get_colour(result.map[row, col])
    html = result._repr_html_()
    assert "&lt;b&gt;a" in html
    assert "<b>" not in html
    assert "data:image/webp" in html


def test_predict_applies_a_table_model(tmp_path):
    table = pd.DataFrame({"x": np.arange(40.0)})
    hm.save(hm.SVC().fit(table, table.x > 19.5), tmp_path / "m.hm")
    assert hm.predict(tmp_path / "m.hm", table).counts == {False: 20, True: 20}
    with pytest.raises(hm.InputError, match="quality_mask=False does not apply"):
        hm.predict(tmp_path / "m.hm", table, quality_mask=False)
