import http.client
import socket
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import hypermargin as hm

SOCKET_PATH = "_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def get_status(url, path, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_requests_need_the_token_host_and_origin(synthetic_scene, start_server):
    url = start_server("label cube.tif --labels fields.gpkg")[1]
    _, host, prefix, *_ = urlsplit(url)
    assert host.startswith("127.0.0.1:")
    tile = "tiles?band=0&band=1&band=2&clip=2&level=0&row=0&col=0"
    for path, headers, status in (
        ("", {}, 200),
        (tile, {}, 200),
        (SOCKET_PATH, UPGRADE_HEADERS, 101),
    ):
        assert get_status(url, prefix + path, Origin=f"http://{host}", **headers) == status
        assert get_status(url, f"/{path}", **headers) == 403
        assert get_status(url, f"{prefix[:-2]}/{path}", **headers) == 403
        assert get_status(url, prefix + path, Host="other.test", **headers) == 403
        for origin in "http://other.test", "http://127.0.0.1:1", "null":
            assert get_status(url, prefix + path, Origin=origin, **headers) == 403
    for path in "cube.tif", "fields.gpkg", "exports/map", "exports/../cube.tif", "docs":
        assert get_status(url, prefix + path) == 404


def test_second_page_replaces_the_first(synthetic_scene):
    first = hm.label(synthetic_scene.cube, "a.gpkg", browser=False, wait=False)
    assert get_status(first.url, urlsplit(first.url).path) == 200
    port = urlsplit(first.url).port
    with closing(hm.label("cube.tif", "b.gpkg", port=port, browser=False, wait=False)) as second:
        assert get_status(second.url, urlsplit(second.url).path) == 200
        assert get_status(second.url, urlsplit(first.url).path) == 403


def test_demo_opens_indian_pines(tmp_path, start_server):
    url = start_server(f"demo --label -o {tmp_path}/demo")[1]
    assert get_status(url, urlsplit(url).path) == 200
    assert hm.read_scene(tmp_path / "demo/indian_pines.tif").shape == (145, 145, 200)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cube.tif --labels train.tif", "--labels train.gpkg, and to copy existing labels"),
        ("cube.tif --labels no/fields.gpkg", "create the directory"),
        ("absent.tif --labels fields.gpkg", "does not exist"),
        ("cube.tif --labels fields.gpkg --method other", "no method named"),
        ("cube.tif --labels fields.gpkg --map truth.tif", "--map does not apply"),
        ("cube.tif --labels fields.gpkg --start-from absent.shp", "does not exist"),
        ("cube.tif --labels damaged.gpkg", "cannot be read"),
        ("cube.tif --labels fields.gpkg --port {port}", "is in use"),
        ("--labels fields.gpkg", "No scene"),
    ],
)
def test_mistake_gives_a_message_and_no_file(synthetic_scene, cli_runner, arguments, message):
    Path("damaged.gpkg").write_text("not a database")
    files = synthetic_scene.snapshot_files()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        line = f"label {arguments.format(port=listener.getsockname()[1])} --no-browser"
        assert message in cli_runner.run(line, status=1).stderr
    assert synthetic_scene.snapshot_files() == files


def test_missing_extra_is_named(synthetic_scene, cli_runner, monkeypatch):
    monkeypatch.setitem(sys.modules, "nicegui", None)
    assert "[app]" in cli_runner.run("label cube.tif --labels fields.gpkg", status=1).stderr
