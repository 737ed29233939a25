"""A review session: filling in the points of `sample`, and assessing the map from them."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from hypermargin.core.text import make_text_key
from hypermargin.io.labels.class_maps import open_class_map
from hypermargin.io.labels.reference_points import read_strata
from hypermargin.io.labels.sample_editor import SampleEditor
from hypermargin.io.paths import PathLike, split_name
from hypermargin.io.raster.scenes import Scene
from hypermargin.workflows.assess import assess
from hypermargin.workflows.assessment.map_assessment import (
    MapAssessment,
    assess_strata,
)
from hypermargin.workflows.labelling.scene_pyramid import ScenePyramid


class ReviewSession:
    """The state that all tabs share. Without `class_map`, the sampled map is the one assessed."""

    def __init__(self, scene: Scene, points: PathLike, class_map: Any, options: Any) -> None:
        self.scene, self.pyramid, self.path = scene, ScenePyramid(scene), split_name(points)[0]
        self._map, self._names = class_map, options["class_names"]
        self._encoding = options["encoding"]
        self.editor = SampleEditor(points, scene.grid, self._encoding)
        self._legend = (
            read_strata(self.editor.features)[0]
            if class_map is None
            else open_class_map(class_map, None, self._names).legend
        )
        self._tasks = ThreadPoolExecutor(1)

    def list_class_names(self) -> list[str]:
        """Return the map's classes, followed by any others that points were given."""
        names = {make_text_key(name): name for name in self._legend.names}
        for answer in filter(None, self.editor.answers):
            names.setdefault(make_text_key(answer), answer)
        return list(names.values())

    def submit_answer(self, index: int, name: str) -> Future[None]:
        """Queue saving `name` as the class of the point `index`; "" removes its class."""
        return self._tasks.submit(copy_context().run, self.editor.set_class, index, name)

    def submit_assessment(self) -> Future[MapAssessment]:
        return self._tasks.submit(copy_context().run, self._assess_points)

    def close(self) -> None:
        """Save the queued answers."""
        self._tasks.shutdown()

    def _assess_points(self) -> MapAssessment:
        if self._map is None:
            return assess_strata(self.editor.features, self.scene.grid)
        options = {"class_names": self._names, "encoding": self._encoding}
        return assess(self._map, self.editor.source, **options)
