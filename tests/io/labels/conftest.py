import numpy as np
import pytest

import hypermargin as hm


@pytest.fixture
def scene(raster, cube):
    cube[11] = -1
    return hm.read_scene(raster("scene.tif", cube, nodata=-1))


@pytest.fixture
def truth():
    ids = np.zeros((12, 10), np.uint16)
    ids[:4, :4], ids[6:10, 2:6], ids[2:4, 8:] = 1, 10, 300
    return ids
