import pytest

from hypermargin.report.scene.tables import make_fractions_table


@pytest.mark.parametrize(
    ("unclassified", "unknown", "expected_columns"),
    [
        (0, 0, []),
        (1e-6, 1e-6, ["unclassified"]),
        (0, 0.01, ["unknown ground"]),
        (0.1, 0.01, ["unclassified", "unknown ground"]),
    ],
)
def test_fractions_table_shows_any_unclassified_pixel(unclassified, unknown, expected_columns):
    scan = {"scan": "a", "shares": [0.5, 0.4], "unclassified": unclassified, "unknown": unknown}
    table = make_fractions_table({"classes": ["fat", "meat"], "scans": [scan]})
    assert table.header == ["Scan", "fat", "meat", *expected_columns]
