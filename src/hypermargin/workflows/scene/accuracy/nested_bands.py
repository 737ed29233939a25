"""Refits that repeat a band selection without the labels that they hold out."""

from functools import partial
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress
from hypermargin.evaluation.folds import find_fields, is_dominant_field, make_spatial_folds
from hypermargin.evaluation.holdout import Holdout
from hypermargin.spatial.training import read_training
from hypermargin.workflows.options import extract_options
from hypermargin.workflows.scene.accuracy.refits import RefitPlan
from hypermargin.workflows.scene.inputs import read_scans
from hypermargin.workflows.scene.options import SceneOptions
from hypermargin.workflows.scene.scan_lists import Scan
from hypermargin.workflows.select.provenance import SelectionRecord


def plan_nested_refits(
    record: SelectionRecord, scan: Scan, job_options: SceneOptions, progress: Progress
) -> RefitPlan:
    """Plan refits on the folds of `record`'s selection, each with the bands chosen without it."""
    options: Any = extract_options(SceneOptions, job_options) | {"bands": record.candidates}

    def repeat_selection(**settings: Any) -> Any:
        from hypermargin.workflows.select.run import select

        return select(scan.scene, scan.labels, progress=progress, **settings, **options)

    try:
        (scene,), (labels,) = read_scans([scan], options)
        training = read_training(scene, labels, progress)
        band_numbers = np.array(scene.band_numbers)[training.bands]
        folds, subsets = record.find_fold_subsets(
            training.spectra[:, np.isin(band_numbers, record.selected)],
            partial(make_spatial_folds, training.positions, training.codes),
            repeat_selection,
        )
    except InputError as error:
        raise InputError(record.describe_failure("bands", error)) from error
    fields = find_fields(training.positions, training.codes)
    fold_indices = np.full(len(fields), -1)
    for fold, (_, test) in enumerate(folds):
        fold_indices[test] = fold
    fold_indices[is_dominant_field(fields, training.codes)] = -1  # `select` slices such a field
    band_subsets = [np.flatnonzero(np.isin(band_numbers, subset)) for subset in subsets]
    return RefitPlan(training, Holdout(fields, fold_indices), "fields", band_subsets)
