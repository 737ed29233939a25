"""Option groups behave as ordinary keyword parameters of the public workflows."""

import html
import inspect
from pathlib import Path

import pytest

import hypermargin as hm


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("classify", "min_confidence"),
        ("evaluate", "device"),
        ("fit_table", "drop"),
        ("select", "stack"),
    ],
)
def test_option_is_listed_in_signature_and_docstring(name, option):
    workflow = getattr(hm, name)
    parameter = inspect.signature(workflow).parameters[option]
    assert parameter.kind is parameter.KEYWORD_ONLY
    assert f"\n{option} : default {parameter.default!r}\n" in workflow.__doc__


@pytest.mark.parametrize("report", [None, "r.html"])
@pytest.mark.parametrize(
    ("name", "keyword"),
    [
        ("classify", "drop"),
        ("evaluate", "min_confidence"),
        ("fit_table", "bands"),
        ("select", "options"),
    ],
)
def test_unknown_keyword_raises_type_error(name, keyword, report):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword .*'{keyword}'"):
        getattr(hm, name)("source", "labels", report=report, **{keyword: 1})


def test_report_quotes_non_default_options_in_signature_order(synthetic_scene):
    hm.classify(
        "cube.tif",
        "train.tif",
        seed=1,
        nodata=-1,
        stack=False,
        method="svm",
        estimate=False,
        report="r.html",
    )
    expected = (
        "hypermargin.classify(scene='cube.tif', labels='train.tif', method='svm', "
        "estimate=False, report='r.html', nodata=-1, seed=1)"
    )
    assert expected in html.unescape(Path("r.html").read_text("utf-8"))
