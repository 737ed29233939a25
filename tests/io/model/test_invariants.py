"""An edited model file is rejected at load, or else predicts without crashing."""

import numpy as np
import pytest

import hypermargin as hm
from tests.io.model import mutations, released_models
from tests.io.model.released_models import RELEASED

CURRENT = sorted(max(RELEASED.iterdir(), key=lambda path: int(path.name)).glob("*.hm"))


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    datasets = released_models.make_datasets()
    released_models.write_input_files(datasets)
    return datasets


def load_and_predict(path, kind, datasets):
    """Return whether the file loaded. Only the package's own errors are caught."""
    try:
        model = hm.load(path)
    except hm.InputError as error:
        assert str(path) in str(error)
        return False
    inputs = released_models.read_inputs(kind, datasets)
    try:
        for name in released_models.METHODS:
            if hasattr(model, name):
                assert np.shape(getattr(model, name)(inputs))
    except hm.HypermarginError:
        pass
    except ValueError as error:  # scikit-learn's own message for inputs that suit another model
        assert "feature names should match" in str(error)
    return True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("source", CURRENT, ids=lambda path: path.stem)
def test_mutated_model_raises_or_predicts(source, datasets):
    rng, kind = np.random.default_rng(0), source.stem.partition("-")[0]
    manifest, arrays = mutations.read_archive(source)
    candidates = mutations.list_mutations(manifest, arrays, rng)
    array_edits = [edit for edit in candidates if edit[0][0] in arrays]
    loaded = []
    for edits in (candidates, array_edits):
        for index in rng.permutation(len(edits))[:25]:
            mutations.write_mutation("edited.hm", manifest, arrays, *edits[index])
            loaded.append(load_and_predict("edited.hm", kind, datasets))
    assert not all(loaded)
    assert load_and_predict(source, kind, datasets)


@pytest.mark.parametrize(
    ("field", "edit", "message"),
    [
        (("scheme_", "present"), lambda mask: np.tile(mask, 100), "strategy_"),
        (("scheme_", "present"), np.zeros_like, "excludes every class"),
        (("machines_", "members"), lambda indices: indices + 2**30, "out of range"),
        (("machines_", "members"), np.flip, "not sorted"),
        (("machines_", "starts"), lambda indptr: 2 * indptr, "indptr"),
        (("machines_", "vectors"), lambda vectors: vectors[:, :1], "vectors"),
    ],
)
def test_out_of_bounds_array_raises_at_load(field, edit, message, tmp_path):
    manifest, arrays = mutations.read_archive(RELEASED / "1" / "rows-svc_ovo.hm")
    name = f"arrays/{manifest['model']['state'][field[0]]['state'][field[1]]['array']}.npy"
    mutations.write_archive(tmp_path / "m.hm", manifest, arrays | {name: edit(arrays[name])})
    with pytest.raises(hm.InputError, match=message):
        hm.load(tmp_path / "m.hm")


def test_file_cannot_set_derived_cache(tmp_path):
    manifest, arrays = mutations.read_archive(RELEASED / "1" / "rows-svc_ovo.hm")
    manifest["model"]["state"]["machines_"]["state"]["_derived"] = {"dict": []}
    mutations.write_archive(tmp_path / "m.hm", manifest, arrays)
    with pytest.raises(hm.InputError, match="unknown field '_derived'"):
        hm.load(tmp_path / "m.hm")
