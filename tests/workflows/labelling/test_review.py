from contextlib import closing

import numpy as np
import openpyxl
import pytest

import hypermargin as hm
from hypermargin.io.labels.sample_editor import is_sample_file
from hypermargin.workflows.labelling.review import ReviewSession


def open_session(points, class_map=None):
    options = {"class_names": None, "encoding": None}
    return closing(ReviewSession(hm.read_scene("cube.tif"), points, class_map, options))


@pytest.mark.parametrize("points", ["p.gpkg", "p.geojson", "p.csv", "p.xlsx"])
def test_answers_are_saved_and_assessed_like_the_map(synthetic_scene, points):
    synthetic_scene.write_raster("map.tif", np.roll(synthetic_scene.truth, 3, axis=1))
    positions = hm.sample("map.tif", points, count=15).positions
    assert is_sample_file(points, None)
    answers = list(map(str, synthetic_scene.truth[tuple(positions.T)]))
    answers[:2] = "=new class", ""
    with open_session(points) as session:
        np.testing.assert_array_equal(session.editor.positions, positions + 0.5)
        session.submit_answer(1, "10").result()
        for index, name in enumerate(answers):
            session.submit_answer(index, name).result()
        assert session.list_class_names() == ["1", "10", "300", "=new class"]
        summary = session.submit_assessment().result().summary()
    with open_session(points, "map.tif") as session:
        assert session.editor.answers == answers
        expected = session.submit_assessment().result().summary()
    assert 0 < expected["overall_accuracy"] < 1
    np.testing.assert_equal(summary, expected | {"notes": summary["notes"]})
    np.testing.assert_equal(expected, hm.assess("map.tif", points).summary())


def test_workbook_keeps_its_other_sheets(synthetic_scene):
    hm.sample("truth.tif", "p.xlsx", count=9)
    workbook = openpyxl.load_workbook("p.xlsx")
    workbook.create_sheet("notes")["A1"] = "=1+1"
    workbook.save("p.xlsx")
    with open_session("p.xlsx") as session:
        session.submit_answer(2, "10").result()
    workbook = openpyxl.load_workbook("p.xlsx")
    assert (workbook["notes"]["A1"].value, workbook.worksheets[0]["B4"].value) == ("=1+1", "10")


def test_scene_with_another_extent_is_refused(synthetic_scene):
    hm.sample("truth.tif", "p.gpkg", count=9)
    with pytest.raises(hm.InputError, match="Give a scene of the sampled ground"):
        ReviewSession(
            hm.read_scene(synthetic_scene.cube),
            "p.gpkg",
            None,
            {"class_names": None, "encoding": None},
        )
