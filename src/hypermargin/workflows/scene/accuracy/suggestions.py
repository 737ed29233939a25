"""The file of points to label next, which `classify` writes."""

from pathlib import Path

import numpy as np

from hypermargin.core.progress import Progress
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.labelling.suggestions import suggest_labels
from hypermargin.workflows.scene.accuracy.validation import TrainingJob


def write_suggestions(
    path: Path, job: TrainingJob, model: SceneClassifier, count: int, progress: Progress
) -> None:
    """Write `count` points, the most useful first, with an empty field for their class."""
    from hypermargin.io.labels.reference_points import write_points
    from hypermargin.io.vectors.layers import CLASS_FIELD

    (scene,), (labels,) = job.scenes, job.labels
    positions = suggest_labels(model, scene, labels, count, progress=progress)
    fields = {"id": np.arange(1, len(positions) + 1), CLASS_FIELD: np.full(len(positions), None)}
    write_points(path, positions, fields, scene.grid)
