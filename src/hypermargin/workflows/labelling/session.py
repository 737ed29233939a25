"""A labelling session: the scene, its label file, the live map and the export."""

import inspect
import shlex
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option, use_command_line_syntax
from hypermargin.core.progress import Progress
from hypermargin.evaluation.sampling import subsample_systematic_per_group
from hypermargin.io.labels.editor import LabelEditor, LabelState
from hypermargin.io.outputs.planning import check_outputs
from hypermargin.io.paths import PathLike, is_path, split_name
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.training import read_spectra
from hypermargin.workflows.labelling.live_map import LiveMap
from hypermargin.workflows.labelling.scene_pyramid import ScenePyramid
from hypermargin.workflows.options import extract_options, list_changed_options
from hypermargin.workflows.scene.classify import ClassifyOptions, classify
from hypermargin.workflows.scene.inputs import read_job_labels
from hypermargin.workflows.scene.mapping import MapSettings
from hypermargin.workflows.scene.methods import make_classifier
from hypermargin.workflows.scene.options import LabelOptions
from hypermargin.workflows.scene.result import MapResult

_MAX_SPECTRUM_PIXELS = 100


class LabellingSession:
    """The state that all tabs share. Edits are queued, and run one at a time in their order.

    `source` is the argument that `scene` was read from, and `options` has every key of
    `ClassifyOptions`. `method_options` are the arguments of `make_classifier`.
    """

    def __init__(
        self,
        source: Any,
        scene: Scene,
        labels: PathLike,
        start_from: Any,
        method_options: dict[str, Any],
        options: Any,
    ) -> None:
        model = make_classifier(**method_options)
        settings = MapSettings.from_options(options, [model])
        settings.count_min_pixels(scene)  # fail now, and not at the export
        self.scene, self.pyramid, self.path = scene, ScenePyramid(scene), split_name(labels)[0]
        self._source, self._method_options, self._options = source, method_options, options
        check_outputs([self.path], [scene.files], overwrite=True)
        self.editor = LabelEditor(labels, scene, **extract_options(LabelOptions, options))
        if self.editor.is_new:
            self.editor.create_layer(
                None if start_from is None else read_job_labels(start_from, scene, options)
            )
        elif start_from is not None:
            raise InputError(
                f"{labels} already exists. To carry on with it, omit "
                f"{format_option('start_from')}; otherwise name a new file."
            )
        self.exported_paths: dict[str, Path] = {}
        self.live_map = LiveMap(scene, model, settings, options, method_options["seed"])
        self.live_map.set_labels(self.state.labels)
        self._edits, self._exports = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.file_error, self._is_closed = "", False

    @property
    def state(self) -> LabelState:
        return self.editor.state

    def submit_edit(self, edit: Callable[[LabelEditor], Any]) -> Future[None]:
        """Queue `edit`, which is called with the editor. The map follows the labels it saves."""

        def run_edit() -> None:
            previous_state = self.state
            try:
                edit(self.editor)
            finally:
                if self.state is not previous_state:
                    self.live_map.set_labels(self.state.labels)

        return self._edits.submit(copy_context().run, run_edit)

    def poll_file(self) -> None:
        """Queue adopting another program's changes. If that fails, `file_error` says why."""

        def reload_file(editor: LabelEditor) -> None:
            try:
                editor.reload_if_changed()
            except InputError as error:
                self.file_error = str(error)
            else:
                self.file_error = ""

        self.submit_edit(reload_file)

    def compute_class_spectra(self, state: LabelState) -> list[tuple[np.ndarray, str]]:
        """Return the mean spectrum and the colour of each class of `state` that has pixels."""
        if (labels := state.labels) is None:
            return []
        pixels = labels.pixels
        pixels = pixels.select_pixels(
            subsample_systematic_per_group(pixels.ids, _MAX_SPECTRUM_PIXELS)
        )
        positions = np.insert(pixels.positions, 0, 0, axis=1)
        spectra = read_spectra([self.scene], np.arange(self.scene.shape[2]), positions)
        ids = np.where(np.isfinite(spectra[:, 0]), pixels.ids, 0)
        return [
            (spectra[ids == class_id].mean(axis=0), labels.legend.get_colour(class_id))
            for class_id in np.unique(ids[ids > 0]).tolist()
        ]

    def list_export_paths(self, stem: str) -> dict[str, Path]:
        """Return the outputs of an export, which are beside the labels."""
        if not stem or Path(stem).name != stem:
            raise InputError(f"{stem!r} is not a file name. Type one, without a directory.")
        extensions = {"map": ".tif", "model": ".hm", "report": ".html"}
        return {key: self.path.parent / f"{stem}{end}" for key, end in extensions.items()}

    def submit_export(self, stem: str, overwrite: bool, progress: Progress) -> Future[MapResult]:
        """Queue `classify` on the saved labels, after the edits that are queued now."""
        paths, pending_edits = self.list_export_paths(stem), self.submit_edit(lambda editor: None)

        def report_progress(stage: str, done: int, total: int) -> None:
            if self._is_closed:
                raise CancelledError
            progress(stage, done, total)

        def run_export() -> MapResult:
            pending_edits.result()
            arguments: dict[str, Any] = {"labels": self.editor.source, "output": paths["map"]}
            arguments |= {"save_model": paths["model"], "report": paths["report"]}
            arguments |= list_changed_options(ClassifyOptions, self._options)
            arguments |= {
                name: value
                for name, value in self._method_options.items()
                if value != inspect.signature(classify).parameters[name].default
            }
            result = classify(
                self._source,
                **arguments,
                overwrite=overwrite,
                keep_map=False,
                command=self._format_command(arguments),
                progress=report_progress,
            )
            self.exported_paths = result.outputs
            return result

        return self._exports.submit(copy_context().run, run_export)

    def close(self) -> None:
        """Save the queued edits, and cancel all other work."""
        self._is_closed = True
        self._edits.shutdown()
        self._exports.shutdown(cancel_futures=True)
        self.live_map.close()

    def _format_command(self, arguments: dict[str, Any]) -> str | None:
        """Return the command line of an export, or None if one of its inputs is in memory."""
        files = self._source if isinstance(self._source, list | tuple) else [self._source]
        values = [*files, *arguments.values()]
        if not all(is_path(value) or isinstance(value, int | float) for value in values):
            return None
        with use_command_line_syntax():
            flags = [format_option(name, value) for name, value in arguments.items()]
        return " ".join(["hypermargin classify", shlex.join(map(str, files)), *flags])
