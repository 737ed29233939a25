import gzip

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import hypermargin as hm

FIXTURE_SETTINGS = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    ("data", "header"),
    [("x.dat", "x.hdr"), ("x.dat", "x.dat.hdr"), ("x", "x.hdr"), ("x.v2", "x.HDR")],
)
def test_envi_opens_by_data_or_header_path(envi, cube, tmp_path, data, header):
    envi(cube, data=data, header=header)
    for name in (data, header):
        assert_array_equal(hm.read_scene(tmp_path / name), cube)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_envi_layouts_read_identically(envi, cube, interleave, is_compressed):
    extra_fields = "file compression = 1\n" * is_compressed
    path = envi(cube, extra_fields, interleave=interleave, order=">", offset=13)
    if is_compressed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    assert_array_equal(hm.read_scene(path), cube)


def test_envi_comments_and_empty_values_are_ignored(envi, cube):
    cube[0, 0] = 0
    extra_fields = (
        "; bands = 2 {\ndata ignore value =\nbyte order =\nwavelength units = \nbbl = {}\n"
    )
    extra_fields += (
        "description = {two\nlines = 3}\n  Wavelength = {\n; old\n.4, .5,\n.6, .7, .8,}\n"
    )
    scene = hm.read_scene(envi(cube, extra_fields))
    assert_array_equal(scene, cube)
    assert_array_equal(scene.wavelengths, [400, 500, 600, 700, 800])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_envi_truncation_error_reports_both_sizes(envi, cube, is_compressed):
    path = envi(cube, "file compression = 1\n" * is_compressed)
    path.write_bytes((gzip.compress if is_compressed else bytes)(path.read_bytes()[:700]))
    with pytest.raises(hm.InputError, match=r"1200 bytes.*700"):
        hm.read_scene(path)


def test_envi_missing_interleave_requires_extension(envi, cube, tmp_path):
    path = envi(cube, interleave="bil")
    (tmp_path / "x.hdr").write_text((tmp_path / "x.hdr").read_text().replace("= bil", "="))
    with pytest.raises(hm.InputError, match="no 'interleave'"):
        hm.read_scene(path)
    assert_array_equal(hm.read_scene(path.rename(tmp_path / "x.bil")), cube)


def test_envi_non_image_error_names_file_type(envi, cube, tmp_path):
    with pytest.raises(hm.InputError, match="spectral library"):
        hm.read_scene(envi(cube, "file type = ENVI Spectral Library\n"))
    envi(cube).unlink()
    with pytest.raises(hm.InputError, match=r"header.*without its data"):
        hm.read_scene(tmp_path / "x.hdr")


HEADER_KEYS = st.sampled_from(
    [
        "samples",
        "lines",
        "bands",
        "data type",
        "interleave",
        "byte order",
        "header offset",
        "wavelength",
        "bbl",
        "map info",
        "data ignore value",
        "reflectance scale factor",
        "data gain values",
        "file compression",
        "classes",
        "class names",
        "class lookup",
        "coordinate system string",
        "wavelength units",
    ]
)
HEADER_VALUES = st.one_of(
    st.integers(-2, 10**12).map(str),
    st.floats().map(str),
    st.text(max_size=8),
    st.lists(st.floats().map(str), min_size=5, max_size=9).map(lambda v: "{" + ",".join(v) + "}"),
)


@settings(FIXTURE_SETTINGS, max_examples=100)
@given(fields=st.dictionaries(HEADER_KEYS, HEADER_VALUES, max_size=3))
def test_envi_fuzzed_header_opens_or_raises_input_error(envi, cube, fields):
    path = envi(cube, "".join(f"{key} = {value}\n" for key, value in fields.items()))
    try:
        scene = hm.read_scene(path)
        assert not np.isinf(scene).any()
    except hm.InputError as error:
        assert "x." in str(error)
