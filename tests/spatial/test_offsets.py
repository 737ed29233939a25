from hypermargin.spatial.offsets import make_rings


def test_rings_group_offsets_by_distance():
    assert {name: len(ring) for name, ring in make_rings(8**0.5).items()} == {
        "ring 1": 4, "ring √2": 4, "ring 2": 4, "ring √5": 8, "ring √8": 4
    }  # fmt: skip
    assert list(make_rings(1.41)) == ["ring 1", "ring √2"]
