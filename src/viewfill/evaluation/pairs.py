"""Score a file or a directory of results, each against the ground truth of the same name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from viewfill import io
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, format_grid
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.scale import Scale
from viewfill.evaluation.alignment import score_pair
from viewfill.evaluation.conventions import get_protocol_kind
from viewfill.evaluation.datasets import Scene, add_error_context, find_scenes
from viewfill.evaluation.protocols import Protocol, resolve_protocol
from viewfill.evaluation.score import Score
from viewfill.evaluation.selection import GROUND_TRUTH_SUFFIX, list_name_prefixes


def score_files(
    prediction_path: Path,
    ground_truth_path: Path,
    *,
    protocol: str | None,
    given: Grid | None,
    scale: float | Scale | None,
    luma: str | None,
    reading: Mapping[str, Any] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> tuple[Protocol, dict[str, Score]]:
    """Return the applied protocol and the scores by scene name. The keywords are those of `score`.

    Of `reading`, the keywords of `read`, only `grid` and `layout` also apply to the predictions.
    """
    read_options = {**(reading or {}), "truth": True}
    allow_images = get_protocol_kind(protocol) in ("angular", "spatial")
    has_views = allow_images or any(map(io.find_light_fields, (prediction_path, ground_truth_path)))
    shared_options = {key: read_options.get(key) for key in ("grid", "layout", "truth")}
    predictions = find_scenes(
        prediction_path, shared_options, has_views, allow_images=allow_images, is_ground_truth=False
    )
    targets = find_scenes(ground_truth_path, read_options, has_views, allow_images=allow_images)
    pairs = _match_scenes(predictions, targets, ground_truth_path)
    requested = resolve_protocol(protocol, predictions[0].grid, given, scale)
    scores: dict[str, Score] = {}
    paths_by_protocol: dict[Protocol, Path] = {}
    for prediction, target in pairs:
        progress(len(scores), len(pairs))
        light_fields = prediction.read(), target.read()
        roles = {"result": prediction, "truth": target}
        with add_error_context(f"{prediction.path} against {target.path}"):
            applied, scores[target.name] = score_pair(
                *light_fields,
                requested,
                infer_grid=given is None,
                luma=luma,
                decoded_from_luma=[role for role, scene in roles.items() if scene.stores_luma],
            )
        paths_by_protocol.setdefault(applied, prediction.path)
        if len(paths_by_protocol) > 1:
            grids = (f"{v} from {format_grid(k.input_grid)}" for k, v in paths_by_protocol.items())
            raise InputError(
                f"the results were densified from different grids ({', '.join(grids)}); score "
                "them separately, or pass `given`"
            )
    return next(iter(paths_by_protocol)), scores


def _match_scenes(
    predictions: list[Scene], targets: list[Scene], target_root: Path
) -> list[tuple[Scene, Scene]]:
    """Pair scenes by name. An unmatched scene is an error, so a mean always covers a whole set."""
    is_file_pair = all(len({s.path for s in scenes}) == 1 for scenes in (predictions, targets))
    if is_file_pair and len(predictions) == len(targets):
        return list(zip(predictions, targets, strict=True))
    by_name: dict[str, Scene] = {}
    for scene in targets:
        if (other := by_name.setdefault(GROUND_TRUTH_SUFFIX.sub("", scene.name), scene)) != scene:
            raise InputError(f"{other.path} and {scene.path} are ground truth of the same name")
    matched: dict[str, Scene] = {}
    for scene in predictions:
        name = next((stem for stem in list_name_prefixes(scene.name) if stem in by_name), None)
        if name is None:
            raise InputError(f"{target_root} has no truth named {scene.name}, for {scene.path}")
        if (other := matched.setdefault(name, scene)) != scene:
            raise InputError(f"{other.path} and {scene.path} are both results for {name}")
    if missing := [target for name, target in by_name.items() if name not in matched]:
        raise InputError(
            f"there is no result for {missing[0].name} ({missing[0].path}); every truth needs "
            f"one, and {len(missing)} of {len(targets)} have none"
        )
    return [(prediction, by_name[name]) for name, prediction in matched.items()]
