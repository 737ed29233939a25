"""Write and verify the model files in `released/N`, where N is the format version.

``python released_models.py write`` adds the files that the current version lacks; it never
replaces one. ``python released_models.py verify`` prints each file's error, or null, as JSON.
A file's name starts with the kind of input that it predicts from.
"""

import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import traceback
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import StratifiedKFold

RELEASED = Path(__file__).absolute().parent / "released"
METHODS = ("predict", "predict_proba", "decision_function", "transform")
ATTRIBUTES = ("classes_", "reach_", "rounds_", "shares_", "path_", "C_", "bag_accuracies_")


def make_datasets():
    """Return the inputs and targets of each kind. RandomState is the same on every NumPy."""
    rng = np.random.RandomState(0)
    y = np.arange(36) % 3
    X = rng.normal(size=(36, 3)) + 2 * np.eye(3)[y]
    frame = pd.DataFrame({"age": X[:, 0], "dose": np.where(y % 2, np.nan, X[:, 1])})
    frame["ward"] = np.array(["a", "b"])[np.arange(36) % 2]
    truth = np.kron([[1, 2], [2, 5]], np.ones((8, 8), int))
    cube = rng.normal(size=(6, 3))[truth] + rng.normal(size=(16, 16, 3))
    labels = np.where(rng.random_sample(truth.shape) < 0.1, truth, 0)
    # Without spatial structure SpatialBoost adds the pixel SVM to its learners.
    mosaic = rng.randint(1, 4, (16, 16))
    mosaic_cube = 2 * np.eye(4, 3)[mosaic] + rng.normal(size=(16, 16, 3))
    wide = scipy.sparse.csr_matrix(np.c_[X, np.zeros((36, 297))])
    factors = rng.normal(size=(300, 2))
    return {
        "pairs": (factors, factors.prod(axis=1) > 0),
        "rows": (X, y),
        "binary": (X.astype(np.float32), np.where(y, "no", "yes")),
        "sparse": (wide, y),
        "kernel": (X @ X.T, y),
        "frame": (frame, np.where(y, "lived", "died")),
        "scene": (cube, labels),
        "twoclass": (cube, np.minimum(labels, 2)),
        "mosaic": (mosaic_cube, mosaic),
    }


def write_input_files(datasets):
    """Write the inputs of the commands to the working directory."""
    cube, labels = datasets["scene"]
    profile = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    stored = np.round(1000 * np.dstack([cube, np.zeros((16, 16))]))  # band 4 is constant
    for name, array in (("scene.tif", stored), ("labels.tif", labels[..., None])):
        with rasterio.open(
            name, "w", "GTiff", 16, 16, array.shape[2], dtype="int16", **profile
        ) as file:
            file.write(np.moveaxis(array, 2, 0).astype("i2"))
            for band in file.indexes:
                file.update_tags(band, wavelength=400 + 100 * band)
            file.update_tags(1, CLASS_1="water", CLASS_2="forêt", CLASS_5="road")
    Path("scans.csv").write_text("scene,labels\nscene.tif,labels.tif\n")
    frame, outcome = datasets["frame"]
    frame.assign(outcome=outcome, grade=datasets["rows"][1]).to_csv("table.csv", index=False)


def read_inputs(kind, datasets):
    import hypermargin as hm

    if kind in datasets:
        return datasets[kind][0]
    return hm.read_scene("scene.tif") if kind == "classify" else "table.csv"


def compute_outputs(model, kind, datasets):
    """Return a model's predictions, parameters and documented attributes, as arrays."""
    inputs = read_inputs(kind, datasets)
    outputs = {name: getattr(model, name)(inputs) for name in METHODS if hasattr(model, name)}
    for name in ATTRIBUTES:
        if hasattr(model, name):
            outputs[name] = json.dumps(getattr(model, name), default=np.ndarray.tolist)
    if isinstance(model, BaseEstimator):
        outputs["repr"] = re.sub(r" at 0x\w+", "", " ".join(repr(model).split()))
    if legend := getattr(model, "legend_", None):
        outputs["legend"] = json.dumps([legend.ids, legend.values, legend.names])
    arrays = {name: np.asarray(value) for name, value in outputs.items()}
    return {name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()}


def list_estimators():
    """Return an unfitted estimator for each file name."""
    import hypermargin as hm
    from hypermargin import selection
    from hypermargin.additive.reduction import OutOfBagAUC

    classic = hm.ClassicSpatialBoost(n_rounds=3)
    estimators = {
        **{
            f"rows-svc_{name}": hm.SVC(probability=True, multiclass=name)
            for name in ("ovo", "ovr", "dag", "ecoc", "weston_watkins", "crammer_singer")
        },
        "binary-svc_linear": hm.SVC(kernel="linear", class_weight={"yes": 2}),
        "binary-svc_poly": hm.SVC(kernel="poly", random_state=np.random.RandomState(1)),
        "sparse-svc": hm.SVC(),
        "kernel-svc": hm.SVC(kernel="precomputed"),
        "rows-nu_svc": hm.NuSVC(probability=True),
        "rows-svr": hm.SVR(kernel="linear"),
        "sparse-nu_svr": hm.NuSVR(),
        "kernel-one_class": hm.OneClassSVM(kernel="precomputed"),
        "rows-svccv": hm.SVCCV(cv=StratifiedKFold(2), probability=True),
        "binary-proximal": hm.ProximalSVC(),
        "rows-reduced": hm.ReducedSVC(),
        "rows-adaboost": hm.AdaBoostSVC(n_estimators=2),
        "rows-adaboost_one_class": hm.AdaBoostSVC(n_estimators=2, subset=0.99),
        "frame-additive": hm.AdditiveSVC(extrapolation="linear", monotone={"age": -1}),
        "pairs-additive": hm.AdditiveSVC(interactions="auto"),
        "rows-additive_thesis": hm.AdditiveSVC(n_knots=3, n_rounds=2),
        "scene-spatialboost": hm.SpatialBoost(),
        "mosaic-spatialboost": hm.SpatialBoost(smoothing=0.5),
        "twoclass-avidan": hm.ClassicSpatialBoost(n_rounds=3, variant="avidan"),
        "scene-bagging": hm.SpatialBagging(classic, n_bags=2),
    }
    selectors = {
        "Ranking": selection.MutualInformation(),
        "Forward": selection.MRMR(bins=3),
        "Backward": OutOfBagAUC(3),
        "FloatingForward": selection.ProximalWrapper(),
        "FloatingBackward": selection.RBFWrapper(),
        "PlusMinus": selection.Wrapper(hm.SVC()),
        "Bidirectional": selection.Correlation(),
        "Beam": selection.JointInformation(),
        "Exhaustive": selection.Euclidean(),
        "BranchAndBound": selection.Scatter(),
        "ApproximateBranchAndBound": selection.Bhattacharyya(),
        "RandomSequential": selection.JeffriesMatusita(),
        "Genetic": "scatter",
    }
    for name, criterion in selectors.items():
        search = getattr(selection, name)()
        estimators[f"rows-selector_{name.lower()}"] = hm.SubsetSelector(criterion, search, 2)
    return estimators


def list_commands():
    """Return a command line for each file name, without the path of the model."""
    classify = "classify scene.tif --labels labels.tif --no-estimate"
    commands = {
        f"classify-{method}": f"{classify} --method {method} --save-model"
        for method in ("spatialboost", "classic", "adaboost", "svm", "majority")
    }
    commands["classify-bags"] = (
        f"{classify} --method svm --bags 2 --bands 1,3 --nodata 7 --scale 0.001 --save-model"
    )
    commands["classify-scenes"] = "classify --scenes scans.csv --method svm --save-model"
    fit = "fit table.csv --columns age,dose,ward --folds 2"
    for method in ("additive", "svm", "linear", "proximal", "reduced", "adaboost"):
        commands[f"fit-{method}"] = f"{fit} --target outcome --method {method} -o"
    commands["fit-multiclass"] = f"{fit} --target grade --missing age=999 --costs 2=3 -o"
    for method in ("additive", "linear"):
        model = f"{RELEASED}/6/fit-{method}.hm"
        commands[f"fit-recalibrated_{method}"] = (
            f"assess {model} --reference table.csv --recalibrate"
        )
    return commands


def list_schema_fields():
    """Return the current schema's field names for each tag, separated by spaces."""
    from hypermargin.io.model.schema import SCHEMA

    return {
        tag: " ".join(
            sorted({*(record.parameters or "").split(), *record.fields, *record.optional})
        )
        for tag, record in sorted(SCHEMA.items())
    }


def write_fixtures(datasets):
    import hypermargin as hm
    from hypermargin.io.model.migrations import VERSION

    estimators, commands = list_estimators(), list_commands()
    (RELEASED / str(VERSION)).mkdir(exist_ok=True)
    if not (snapshot := RELEASED / str(VERSION) / "fields.json").exists():
        snapshot.write_text(json.dumps(list_schema_fields(), indent=1) + "\n")
    for name in [*estimators, *commands]:
        path, kind = RELEASED / str(VERSION) / f"{name}.hm", name.partition("-")[0]
        if path.exists():
            continue
        if name in commands:
            command = [sys.executable, "-m", "hypermargin", *commands[name].split(), path]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            model = hm.load(path)
        else:
            model = estimators[name].fit(*datasets[kind])
            hm.save(model, path)
        np.savez_compressed(path.with_suffix(".npz"), **compute_outputs(model, kind, datasets))


def verify_fixture(path):
    """Return None if the model at `path` gives its recorded outputs, or else the traceback."""
    try:
        import hypermargin as hm

        actual = compute_outputs(hm.load(path), path.stem.partition("-")[0], make_datasets())
        with np.load(path.with_suffix(".npz")) as expected:
            assert actual.keys() & METHODS == expected.keys() & METHODS
            for name, values in expected.items():
                if values.dtype.kind == "f":
                    np.testing.assert_allclose(actual[name], values, atol=2e-3, err_msg=name)
                else:
                    assert actual[name].tolist() == values.tolist(), name
    except Exception:
        return traceback.format_exc()
    return None


def verify_in_new_process(paths):
    assert "hypermargin" not in sys.modules
    return list(map(verify_fixture, paths))


def verify_fixtures():
    """Verify the files in processes in which no hypermargin class is imported yet.

    Each file of the newest format gets its own. The others share one.
    """
    import numba

    # Numba loads its type registries on first use; this does so once, before the forks.
    numba.njit(lambda values: np.dot(values, values))(np.ones(1))
    paths = sorted(RELEASED.glob("*/*.hm"), key=lambda path: int(path.parent.name))
    newest = [path for path in paths if path.parent == paths[-1].parent]
    batches = [paths[: -len(newest)], *([path] for path in newest)]
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        # A process that crashes never returns its result.
        results = [pool.apply_async(verify_in_new_process, [b]).get(timeout=600) for b in batches]
    errors = [error for result in results for error in result]
    names = [f"{path.parent.name}/{path.stem}" for path in paths]
    print(json.dumps(dict(zip(names, errors, strict=True))))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_input_files(make_datasets())
        if sys.argv[1] == "write":
            write_fixtures(make_datasets())
        else:
            verify_fixtures()
