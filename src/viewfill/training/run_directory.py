"""Locking a run's directory, and checking that training would destroy nothing in it."""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from viewfill.core.errors import InputError
from viewfill.data.cache import remove_stale_caches
from viewfill.models.card import read_card
from viewfill.models.registry import CARD_FILENAME, GRAPH_FILENAME, WEIGHTS_FILENAME
from viewfill.training.checkpoint import CHECKPOINT_FILENAME, RunState, format_restart_advice
from viewfill.training.logger import LOG_FILENAME, PLOT_FILENAME

_LOCK_FILENAME = "run.lock"


def _check_run_directory(directory: Path) -> None:
    """Every output is written after the first checkpoint, so without one none may exist."""
    has_checkpoint = (directory / CHECKPOINT_FILENAME).exists()
    if not has_checkpoint and (directory / WEIGHTS_FILENAME).exists():
        raise InputError(
            f"{directory} contains a model but no {CHECKPOINT_FILENAME}, so it cannot be resumed; "
            f"to continue from its weights, {format_restart_advice(directory)}"
        )
    names = CHECKPOINT_FILENAME, WEIGHTS_FILENAME, CARD_FILENAME, LOG_FILENAME, PLOT_FILENAME
    for path in [*map(directory.joinpath, names), *directory.glob(GRAPH_FILENAME.format("*"))]:
        if path.is_symlink():
            raise InputError(
                f"{path} is a symbolic link, and training would replace its target; "
                "replace the link with a copy, or choose another `output_directory`"
            )
        if path.exists() and not has_checkpoint:
            raise InputError(
                f"{directory} is not a training run, and its {path.name} would be replaced; "
                "choose another `output_directory`"
            )
    lock_path = directory / _LOCK_FILENAME
    is_run = has_checkpoint or (lock_path.is_file() and lock_path.stat().st_size == 0)
    if directory.is_file() or (not is_run and any(directory.glob("[!.]*"))):
        raise InputError(
            f"{directory} exists and is not a training run; choose another `output_directory`"
        )


def lock_run_directory(directory: Path, stack: ExitStack) -> None:
    """Lock a directory that is new, empty or a resumable run, until `stack` closes."""
    _check_run_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(directory / _LOCK_FILENAME, timeout=0))
    except Timeout:
        raise InputError(f"{directory} is locked by another training process") from None
    remove_stale_caches(directory)


def check_model_matches_checkpoint(directory: Path, state: RunState) -> None:
    """Reject a directory whose model is from another run, or is newer than its checkpoint."""
    try:
        card, *_ = read_card(directory / CARD_FILENAME)
    except InputError, FileNotFoundError:  # resuming restores the card
        return
    stage = (card.get("training") or [{}])[-1]
    if (
        card["recipe"]["network"] != state.identity["recipe"]["network"]
        or any(stage.get(key) != state.identity[key] for key in ("seed", "data"))
        or stage.get("steps", 0) > state.step
    ):
        raise InputError(
            f"the model in {directory} does not match its checkpoint (step {state.step}), and "
            f"resuming would replace it; to keep it, {format_restart_advice(directory)}"
        )
