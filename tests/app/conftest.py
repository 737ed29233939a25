"""`hypermargin label` as a process, and Chromium tabs that use it as a person would."""

import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.fixtures.waiting import TIMEOUT_SECONDS

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


class Tab:
    def __init__(self, page):
        self.page = page

    def wait_for_viewer(self):
        self.page.locator(".leaflet-tile-loaded").first.wait_for()

    def locate_pixel(self, row, col):
        """Return the screen position of a pixel's centre."""
        return self.page.evaluate(
            """([row, col]) => {
                const {x, y} = viewer.map.latLngToContainerPoint([-row - 0.5, col + 0.5]);
                const box = viewer.element.getBoundingClientRect();
                return [x + box.left, y + box.top];
            }""",
            [row, col],
        )

    def get_centre_pixel(self):
        centre = self.page.evaluate("viewer.map.getCenter()")
        return [int(-centre["lat"]), int(centre["lng"])]

    def drag_mouse(self, start, end):
        self.page.mouse.move(*self.locate_pixel(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.locate_pixel(*end), steps=3)
        self.page.mouse.up()

    def add_class(self, name):
        self.page.get_by_label("New class").fill(name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator(".selected .name")).to_have_text(name)

    def select_tool(self, key, tool):
        self.page.keyboard.press(key)
        expect(self.page.locator(".viewer")).to_have_attribute("data-tool", tool)

    def expect_counts(self, *counts):
        expect(self.page.locator(".count")).to_have_text(list(map(str, counts)))

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def read_screen_colour(self, row, col):
        image = np.asarray(Image.open(io.BytesIO(self.page.screenshot())))
        x, y = map(int, self.locate_pixel(row, col))
        return "#" + image[y, x, :3].tobytes().hex()


@pytest.fixture
def start_server():
    """Return a function that starts a command, and returns its process and the page's address."""
    processes = []

    def start_process(line):
        command = [sys.executable, "-m", "hypermargin", *line.split(), "--no-browser"]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def open_tab():
    """Return a function that opens a laptop-sized tab. Script errors and outside requests fail."""
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    problems = []

    def open_page(url):
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url.startswith((url, "data:")) or problems.append(r.url))
        page.goto(url)
        (tab := Tab(page)).wait_for_viewer()
        return tab

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield open_page
        browser.close()
    assert problems == []
