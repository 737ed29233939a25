import re
import signal
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import hypermargin as hm
from tests.fixtures.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)>"


def test_new_user_labels_and_exports(synthetic_scene, start_server, open_tab, cli_runner):
    synthetic_scene.write_raster(
        "cube.tif", synthetic_scene.make_cube(synthetic_scene.truth, noise=15)
    )
    process, url = start_server("label cube.tif --labels fields.gpkg --bands 1-4")
    tab = open_tab(url)
    page = tab.page
    expect(page.locator(".hint")).to_contain_text("type the name of a class")
    tab.drag_mouse((15, 3), (15, 6))
    expect(page.get_by_text("There is no class to label with")).to_be_visible()

    tab.add_class("water")
    tab.drag_mouse((15, 23), (15, 26))
    tab.drag_mouse((25, 13), (25, 13))
    tab.expect_counts(27)
    tab.add_class(MARKUP)
    tab.drag_mouse((15, 5), (15, 5))
    tab.select_tool("p", "polygon")
    for corner in (12, 32), (12, 38), (16, 38):
        page.mouse.click(*tab.locate_pixel(*corner))
    page.mouse.dblclick(*tab.locate_pixel(16, 32))
    wait_until(lambda: int(page.locator(".count").nth(1).inner_text()) >= 9 + 15)
    page.keyboard.press("Control+z")
    tab.expect_counts(27, 9)
    tab.select_tool("g", "grow")
    tab.drag_mouse((15, 35), (15, 35))
    tab.expect_counts(27, 109)
    tab.select_tool("e", "erase")
    tab.drag_mouse((15, 35), (15, 35))
    tab.expect_counts(27, 100)
    page.keyboard.press("Control+z")
    tab.expect_counts(27, 109)
    page.keyboard.press("Control+y")
    tab.expect_counts(27, 100)

    page.get_by_label("Edit the class").first.click()
    page.get_by_label("Name", exact=True).fill("lake")
    page.get_by_label("Colour", exact=True).fill("#0000ff")
    tab.click_button("Save")
    expect(page.locator(".name")).to_have_text(["lake", MARKUP])
    expect(page.locator(".metric .value")).to_have_text("100.0%")
    page.get_by_role("slider", name="Opacity").press("End")
    wait_until(lambda: tab.read_screen_colour(35, 35) == "#0000ff")  # an unlabelled field
    page.mouse.move(*tab.locate_pixel(21, 44))
    expect(page.locator(".spectrum-caption")).to_have_text("Row 21, column 44")
    expect(page.locator(".status")).to_have_text("The map is up to date.")
    tab.click_button("1")
    wait_until(lambda: synthetic_scene.truth[tuple(tab.get_centre_pixel())] == 300)

    tab.click_button("Export")
    tab.click_button("Run")
    link = page.get_by_role("link", name="fields_map.html")
    report = page.request.get(url + link.get_attribute("href")).body()
    assert report == Path("fields_map.html").read_bytes()
    tab.click_button("Run")
    expect(page.get_by_text("fields_map.tif exists")).to_be_visible()
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0

    command = re.search(r"hypermargin (classify [^<]*)", report.decode())[1]
    exported = {path: path.read_bytes() for path in Path().glob("fields_map.*")}
    assert "--bands 1-4" in command
    cli_runner.run(command, "--overwrite")
    assert Path("fields_map.tif").read_bytes() == exported[Path("fields_map.tif")]
    assert Path("fields_map.hm").read_bytes() == exported[Path("fields_map.hm")]
    code_pattern = re.compile(rb"<pre.*?</pre>", re.DOTALL)
    assert code_pattern.sub(b"", Path("fields_map.html").read_bytes()) == code_pattern.sub(
        b"", report
    )


def test_reload_second_tab_and_kill_lose_nothing(synthetic_scene, start_server, open_tab):
    train = synthetic_scene.train.copy()
    train[14:17, 24:27] = 10  # a wrong label
    synthetic_scene.write_raster("train.tif", train)
    process, url = start_server("label cube.tif --labels fields.gpkg --start-from train.tif")
    first, second = open_tab(url), open_tab(url)
    first.expect_counts(45, 63, 54)
    first.drag_mouse((35, 5), (35, 5))
    second.drag_mouse((35, 35), (35, 35))
    for tab in first, second:
        tab.expect_counts(63, 63, 54)
    first.page.reload()
    first.wait_for_viewer()
    first.expect_counts(63, 63, 54)
    first.click_button("10 looks like 1 (9 pixels)")
    wait_until(lambda: first.get_centre_pixel() == [15, 25])

    for layer in "Confidence", "Novelty":
        first.click_button(layer)
        expect(first.page.locator(".map-layer")).to_have_attribute("src", re.compile(layer.lower()))
    first.click_button("Image")
    first.click_button("Bands")
    for channel in "Red", "Green", "Blue":
        first.page.get_by_role("combobox", name=channel).fill("Band 2")
        first.page.get_by_role("option", name="Band 2").click()
        expect(first.page.get_by_role("option")).to_have_count(0)
    wait_until(lambda: re.fullmatch(r"#(..)\1\1", first.read_screen_colour(12, 12)))

    second.page.get_by_label("Edit the class").last.click()
    second.click_button("Delete with its labels")
    second.expect_counts(63, 63)
    process.kill()
    train[34:37, 4:7] = train[34:37, 34:37] = 1
    saved = hm.read_labels("fields.gpkg", hm.read_scene("cube.tif"))
    np.testing.assert_array_equal(saved.ids, train % 300)


def test_sample_is_reviewed_and_assessed(synthetic_scene, start_server, open_tab):
    synthetic_scene.write_raster("map.tif", np.roll(synthetic_scene.truth, 3, axis=1))
    positions = hm.sample("map.tif", "points.gpkg", count=9).positions.tolist()
    tab = open_tab(start_server("label cube.tif --labels points.gpkg")[1])
    for position in positions:
        wait_until(lambda expected=position: tab.get_centre_pixel() == expected)
        expect(tab.page.locator(".map-layer, .selected")).to_have_count(0)
        index = synthetic_scene.ids.tolist().index(synthetic_scene.truth[tuple(position)])
        tab.page.keyboard.press(str(index + 1))
    shown = tab.page.locator(".metric .value").first.inner_text()
    assert shown == f"{hm.assess('map.tif', 'points.gpkg').accuracy.overall_accuracy:.1%}"


def test_scene_larger_than_the_window_is_shown(synthetic_scene, start_server, open_tab):
    synthetic_scene.write_raster("long.tif", np.tile(synthetic_scene.cube[..., 0], (30, 2)))
    tab = open_tab(start_server("label long.tif --labels fields.gpkg")[1])
    wait_until(lambda: re.fullmatch(r"#(..)\1\1", tab.read_screen_colour(600, 60)))
    tab.add_class("a")
    tab.page.keyboard.type("draft")  # the browser's own undo would return to this text
    tab.drag_mouse((600, 60), (600, 60))
    tab.expect_counts(9)
    for _ in range(2):
        tab.page.keyboard.press("Control+z")
    tab.expect_counts()
