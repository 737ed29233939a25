"""What a file states about its axes, bands and masks is honoured, or is an error."""

import h5py
import numpy as np
import pytest
import rasterio
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.enums import ColorInterp

import hypermargin as hm


def write_pages(path, layers):
    first, *others = (Image.fromarray(layer.astype(np.uint16)) for layer in layers)
    first.save(path, save_all=True, append_images=others)
    return path


def test_tiff_pages_are_bands(tmp_path, cube):
    layers = list(np.moveaxis(cube, 2, 0))
    path = write_pages(tmp_path / "x.tif", [*layers, layers[0][::2, ::2]])
    assert_array_equal(hm.read_scene(path), cube)
    assert_array_equal(hm.read_scene(f"{path}:3"), cube[:, :, 2:3])
    content = write_pages(path, layers).read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(hm.InputError, match="truncated"):
        hm.read_scene(path)


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("CYX", {}),
        ("CYX", {"imagej": True}),
        ("CYX", {"imagej": True, "truncate": True}),
        ("CYX", {"ome": True, "compression": "zlib"}),
        ("ZYX", {"volumetric": True, "compression": "zlib"}),
        ("YXC", {"byteorder": ">"}),
        ("YCX", {"compression": "zlib"}),
        ("YXS", {"planarconfig": "contig", "ome": True}),
    ],
)
def test_tiff_stack_layouts(tmp_path, cube, axes, options):
    band_axis, path = next(i for i, axis in enumerate(axes) if axis not in "YX"), tmp_path / "x.tif"
    stored = np.moveaxis(cube, 2, band_axis).astype(np.uint16)
    tifffile.imwrite(path, stored, metadata={"axes": axes}, photometric="minisblack", **options)
    assert_array_equal(hm.read_scene(path), cube)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(hm.InputError, match=r"x\.tif"):
        np.asarray(hm.read_scene(path))


def test_ambiguous_tiff_stacks_raise(tmp_path, cube):
    path, layers = tmp_path / "x.tif", np.moveaxis(cube, 2, 0)
    tifffile.imwrite(path, cube, photometric="minisblack")
    with pytest.raises(hm.InputError, match="band_axis=2"):
        hm.read_scene(path)
    assert_array_equal(hm.read_scene(path, band_axis=2), cube)
    tifffile.imwrite(path, np.stack([layers, layers]), photometric="minisblack")
    with pytest.raises(hm.InputError, match="several axes"):
        hm.read_scene(path)
    with tifffile.TiffWriter(path) as writer:
        writer.write(np.zeros((4, 4, 3), np.uint8))
        for values in (layers + 1, layers):
            writer.write(values, photometric="minisblack")
    with pytest.raises(hm.InputError, match=r"several images: series2 \(5, 12, 10\), series3"):
        hm.read_scene(path)
    assert_array_equal(hm.read_scene(f"{path}:series3"), cube)


def test_tiff_channel_names_and_wavelengths(tmp_path, cube):
    names, wavelengths, layers = list("vwxyz"), [400, 500, 600, 700, 800], np.moveaxis(cube, 2, 0)
    channels = {"Name": names, "EmissionWavelength": wavelengths}
    tifffile.imwrite(tmp_path / "x.ome.tif", layers, metadata={"axes": "CYX", "Channel": channels})
    scene = hm.read_scene(tmp_path / "x.ome.tif")
    assert (list(scene.band_names), scene.wavelengths.tolist()) == (names, wavelengths)
    tifffile.imwrite(
        tmp_path / "y.tif", layers[::-1], imagej=True, metadata={"Labels": names[::-1]}
    )
    assert_array_equal(hm.read_scene(tmp_path / "y.tif").match_bands(scene.band_record), cube)


def test_matlab_struct(tmp_path, cube):
    info = {"wavelength": [400, 500, 600, 700, 800], "sensor": "text"}
    scipy.io.savemat(
        path := tmp_path / "x.mat", {"hsi": {"Data": cube, "info": info, "gt": cube[:, :, 0] % 3}}
    )
    for source in (path, f"{path}:hsi.Data", f"{path}:Data"):
        scene = hm.read_scene(source)
        assert_array_equal(scene, cube)
        assert scene.wavelengths.tolist() == info["wavelength"]
    assert_array_equal(hm.read_labels(path, scene), cube[:, :, 0] % 3)


@pytest.mark.parametrize("band_axis", [0, 1, 2, -3])
@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.mat", "x.h5", "memory"])
def test_band_axis_option(tmp_path, cube, name, band_axis):
    stored, path = np.moveaxis(cube, 2, band_axis), tmp_path / name
    np.save(tmp_path / "x.npy", np.asfortranarray(stored))
    np.savez(tmp_path / "x.npz", stored)
    scipy.io.savemat(tmp_path / "x.mat", {"cube": stored})
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["cube"] = stored
    assert_array_equal(
        hm.read_scene(stored if name == "memory" else path, band_axis=band_axis), cube
    )


def test_band_axis_is_refused_or_suggested(raster, cube):
    with pytest.raises(hm.InputError, match="states its own axes"):
        hm.read_scene(raster("x.tif", cube), band_axis=0)
    with pytest.raises(hm.InputError, match="band_axis=0"):
        hm.read_labels(cube[:, :, 0], hm.read_scene(np.moveaxis(cube, 2, 0)))


@pytest.mark.parametrize("shape", [(1, 1, 12, 10, 1), (1, 12, 10), (12, 10, 1), (12, 1, 10, 1)])
def test_singleton_axes_are_ignored(tmp_path, cube, shape):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["labels"], file["cube"] = (cube[:, :, 0] % 3).reshape(shape), cube[None, :, :, None]
    scene = hm.read_scene(tmp_path / "x.h5")
    assert_array_equal(scene, cube)
    assert_array_equal(hm.read_labels(tmp_path / "x.h5", scene), cube[:, :, 0] % 3)


@pytest.mark.parametrize("band_count", [1, 2, 3, 5])
def test_alpha_masks_any_number_of_bands(raster, cube, band_count):
    alpha = np.where(np.eye(12, 10), 0, 65535)
    path = raster("x.tif", np.dstack([cube[:, :, :band_count], alpha]).astype(np.uint16))
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [*file.colorinterp[:-1], ColorInterp.alpha]
    assert_array_equal(
        hm.read_scene(path), np.where(alpha[:, :, None], cube[:, :, :band_count], np.nan)
    )


def format_field(key, value, count=5):
    return f"{key} = {{{', '.join([str(value)] * count)}}}\n"


@pytest.mark.parametrize(
    "fields",
    [
        format_field("data offset values", -1000) + "reflectance scale factor = 10000",
        format_field("data gain values", 1e-4) + format_field("data offset values", -0.1),
        format_field("data gain values", 7)
        + format_field("data reflectance gain values", 1e-4)
        + format_field("data reflectance offset values", -0.1),
    ],
)
def test_envi_scaling(envi, cube, fields):
    assert_allclose(hm.read_scene(envi(cube, fields)), (cube - 1000) / 10_000, atol=1e-6)


@pytest.mark.parametrize("key", ["bbl", "data gain values", "data offset values", "wavelength"])
@pytest.mark.parametrize("count", [4, 6])
def test_list_of_another_length_raises(envi, cube, key, count):
    with pytest.raises(hm.InputError, match=f"'{key}' has {count} values for 5 bands"):
        hm.read_scene(envi(cube, format_field(key, 2, count)))


def test_bad_band_list_of_words(envi, cube):
    assert hm.read_scene(envi(cube, "bbl = {True,true,False,TRUE,0}")).band_numbers == (1, 2, 4)


@pytest.mark.parametrize("extra_bytes", [bytes(1200), bytes(100), b"\x01\x02\x03"])
def test_envi_data_that_is_too_long_raises(envi, cube, extra_bytes):
    path = envi(cube)
    content = path.read_bytes()
    path.write_bytes(content + bytes(20))
    assert_array_equal(hm.read_scene(path), cube)
    path.write_bytes(content + extra_bytes)
    with pytest.raises(
        hm.InputError, match=f"1200 bytes, but the data has {1200 + len(extra_bytes)}"
    ):
        hm.read_scene(path)


def test_envi_header_beside_a_tiff(tmp_path, envi, raster, cube):
    fields = f"data ignore value = {cube[0, 0, 1]}\nreflectance scale factor = 100\n"
    fields += "bbl = {0,1,1,1,1}\n"
    envi(cube, fields).unlink()
    path = raster("x.tif", cube)
    assert_array_equal(hm.read_scene(path), cube)  # the header describes a raw copy
    envi(cube, fields + "file type = TIFF").unlink()
    expected = np.where(cube == cube[0, 0, 1], np.nan, cube / 100)[:, :, 1:]
    for source in (path, tmp_path / "x.hdr"):
        assert_allclose(hm.read_scene(source), expected, rtol=1e-6)
    with pytest.raises(hm.InputError, match="describes 12 × 10 × 5"):
        hm.read_scene(raster("x.tif", cube[1:]))


@pytest.mark.parametrize("names", [["#00ff00", "#ff0000", "soy"], ["a", ";b", ", c"]])
def test_envi_class_names_are_not_comments(tmp_path, names):
    legend = hm.read_labels(np.array([[1, 2, 3]]), class_names=dict(enumerate(names, 1))).legend
    hm.write_map(tmp_path / "x.img", np.array([[1, 2, 3]]), legend=legend)
    assert list(hm.read_labels(tmp_path / "x.img").legend.names) == [
        n.replace(",", ";") for n in names
    ]


@pytest.mark.parametrize(
    ("attributes", "columns", "rows"),
    [
        ("", [("Value", 0, 0), ("Class", 2, 2)], [(1, "water"), (2, "forest"), (4, "urban")]),
        ("", [("Name", 2, 2), ("V", 0, 5)], [("urban", 4), ("water", 1), ("forest", 2)]),
        (
            "",
            [("Count", 0, 1), ("Cover", 2, 0)],
            list(enumerate(["", "water", "forest", "", "urban"])),
        ),
        (
            "",
            [("Value", 0, 0), ("Source", 2, 0), ("Cover", 2, 0)],
            [(1, "survey", "water"), (2, "survey", "forest"), (4, "photo", "urban")],
        ),
        ('Row0Min="1" BinSize="1"', [("N", 2, 2)], [("water",), ("forest",), ("",), ("urban",)]),
        (
            "",
            [("Low", 1, 3), ("High", 1, 4), ("N", 2, 2)],
            [(0.5, 1, "water"), (1, 2.5, "forest"), (2.5, 9, "urban")],
        ),
    ],
)
def test_attribute_table_forms(tmp_path, raster, attributes, columns, rows):
    path = raster("x.tif", np.uint8([[0, 1, 2, 4]]))
    definitions = "".join(
        f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage>'
        "</FieldDefn>"
        for index, (name, kind, usage) in enumerate(columns)
    )
    cells = "".join(
        f'<Row index="{index}">{"".join(f"<F>{cell}</F>" for cell in row)}</Row>'
        for index, row in enumerate(rows)
    )
    (tmp_path / "x.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1"><GDALRasterAttributeTable {attributes}>{definitions}'
        f"{cells}</GDALRasterAttributeTable></PAMRasterBand></PAMDataset>"
    )
    legend = hm.read_labels(path).legend
    assert (legend.ids, legend.names) == ((1, 2, 4), ("water", "forest", "urban"))
    if ("Source", 2, 0) in columns:
        labels = hm.read_labels(path, class_field="source")
        assert (labels.legend.names, labels.counts) == (("survey", "photo"), {1: 2, 4: 1})


@pytest.mark.parametrize(
    ("size", "band_count", "message"),
    [(200_000, 1, "200,000 × 200,000"), (2, 20_000, "20,000 bands")],
)
def test_absurd_size_raises(tmp_path, size, band_count, message):
    bands = '<VRTRasterBand dataType="Float32"/>' * band_count
    (path := tmp_path / "x.vrt").write_text(
        f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}">{bands}</VRTDataset>'
    )
    with pytest.raises(hm.InputError, match=f"x.vrt has .*{message}"):
        hm.read_scene(path)
