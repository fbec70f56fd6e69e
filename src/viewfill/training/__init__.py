"""Training. This module alone imports without PyTorch."""

import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from viewfill.core.arguments import convert_integer, convert_number, convert_path
from viewfill.core.errors import InputError
from viewfill.core.extras import require_extra
from viewfill.core.grid import Grid, convert_grid
from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback, ignore_progress

type Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def require_training_extra() -> None:
    require_extra("training", "train", "torch", "onnx", "onnxscript", "tensorboard", "matplotlib")


def train(
    recipe: str | Path | Callable[..., Any],
    data: Paths,
    output_directory: str | PathLike[str],
    *,
    network: str | Callable[..., Any] | None = None,
    validate: Paths = (),
    grid: Grid | None = None,
    layout: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    initial_model: str | Path | None = None,
    seed: int = 0,
    checkpoint_every: int | None = None,
    compile: bool = False,
    progress: ProgressCallback | None = None,
    **runtime_options: Any,
) -> Path:
    """Train a network or resume its run, and return the run's directory, which works as a `model`.

    Args:
        recipe: A bundled recipe's name or a TOML file; or a `network`, for the default recipe.
        data: Scenes, images, packs, or directories of them.
        output_directory: The run's directory: new, empty, or a run to resume.
        network: A torch module or `package.module:Class` in place of the recipe's `[network]`. A
            module is trained in place, and keeps its device, dtype and mode.
        validate: Held-out data for the validation PSNR.
        grid, layout: As in `read`, for light fields that do not record them.
        steps, minutes: The length of the whole run, in place of the recipe's.
        initial_model: A model or a run with the same network, whose weights the run starts from.
        seed: Seeds the data, and the weights of a network that is created here.
        checkpoint_every: In steps; every two minutes by default.
        compile: Use `torch.compile`.
        progress: Called with (completed, total).
        **runtime_options: `device`, `threads` and `exact`.
    """
    options = RuntimeOptions(**runtime_options)
    require_training_extra()
    import torch

    from viewfill.models.custom_network import borrow_module
    from viewfill.training import run

    directory = convert_path(output_directory, "output_directory")
    if not (paths := _convert_paths(data, "data")):
        raise InputError("data is empty; pass at least one scene, image or directory")
    if checkpoint_every is not None:
        checkpoint_every = convert_integer(checkpoint_every, "checkpoint_every")
    with ExitStack() as stack:
        # `device_count` includes GPUs whose driver cannot be initialized.
        gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        stack.enter_context(torch.random.fork_rng(range(gpu_count)))
        stack.enter_context(torch.enable_grad())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        for module in (x for x in (recipe, network) if isinstance(x, torch.nn.Module)):
            stack.enter_context(borrow_module(module))
            stack.callback(module.zero_grad)
        run.train(
            recipe,
            paths,
            directory,
            custom_network=network,
            validation_paths=_convert_paths(validate, "validate"),
            grid=None if grid is None else convert_grid(grid, "grid"),
            layout=layout,
            steps=None if steps is None else convert_integer(steps, "steps"),
            minutes=None if minutes is None else convert_number(minutes, "minutes"),
            initial_model=initial_model,
            seed=convert_integer(seed, "seed"),
            checkpoint_every=checkpoint_every,
            use_compile=compile,
            runtime_options=options,
            progress=progress or ignore_progress,
            log=logging.getLogger("viewfill").info,
        )
    return directory


def _convert_paths(paths: Paths, parameter: str) -> list[Path]:
    items = [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else paths
    return [convert_path(path, parameter) for path in items]
