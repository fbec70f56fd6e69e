"""The `train` function, which starts or resumes a run and writes its directory."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from viewfill.backends.torch_session import force_ieee_float32
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.limits import log_warning
from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.data.sources import DecodedData, decode_data, find_sources, map_data
from viewfill.models.registry import GRAPH_FILENAME
from viewfill.models.serialization import get_serialized_graph, replace_file, save_model
from viewfill.nn.base import Network
from viewfill.nn.registry import build_network
from viewfill.training.checkpoint import (
    CHECKPOINT_FILENAME,
    RunState,
    read_checkpoint,
    restore_checkpoint,
    save_checkpoint,
)
from viewfill.training.custom import NetworkArgument, export_custom_graphs
from viewfill.training.distributed import init_distributed
from viewfill.training.loader import BatchLoader
from viewfill.training.logger import PLOT_FILENAME, MetricsLogger
from viewfill.training.recipe import DATASETS, Recipe, load_recipe
from viewfill.training.resume import check_same_initial_model, check_same_run, load_initial_weights
from viewfill.training.run_directory import check_model_matches_checkpoint, lock_run_directory
from viewfill.training.trainer import TrainingDuration, create_optimizer, run_training_loop
from viewfill.training.validation import VALIDATION_SEED, create_validator


def _check_data_settings(recipe: Recipe, network: Network, world_size: int) -> None:
    patch_size, batch_size, border = recipe.data.patch, recipe.data.batch, recipe.train.margin
    if patch_size % (multiple := network.get_inference_spec().get("multiple", 1)):
        raise InputError(f"the recipe's patch must be a multiple of {multiple}, not {patch_size}")
    if 2 * border >= patch_size:
        raise InputError(f"the recipe's margin ({border}) must be below half its patch")
    if batch_size % world_size:
        raise InputError(f"the recipe's batch must be a multiple of the {world_size} processes")


def _write_graphs(directory: Path, graphs: dict[str, bytes]) -> None:
    for name, content in graphs.items():
        replace_file(directory / GRAPH_FILENAME.format(name), content)


def _save_model_and_log(
    network: Network, graphs: dict[str, bytes], device: torch.device, logger: MetricsLogger
) -> None:
    directory, state = logger.directory, logger.state
    stage = {
        "steps": state.step,
        "minutes": round(state.seconds / 60, 1),
        "core_hours": round(state.cpu_seconds / 3600, 3),
        "device": device.type,
        "seed": state.identity["seed"],
        "data": state.identity["data"],
    }
    save_model(directory, network, state.identity["recipe"], training=[*state.earlier, stage])
    _write_graphs(directory, graphs)
    logger.write_files()


def train(
    recipe: str | Path | NetworkArgument,
    data: Sequence[Path],
    output_directory: Path,
    *,
    custom_network: NetworkArgument | None = None,
    validation_paths: Sequence[Path] = (),
    grid: Grid | None = None,
    layout: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    initial_model: str | Path | None = None,
    seed: int = 0,
    checkpoint_every: int | None = None,
    use_compile: bool = False,
    runtime_options: RuntimeOptions = RuntimeOptions(),  # noqa: B008
    progress: ProgressCallback = ignore_progress,
    log: Callable[[str], None] = print,
) -> RunState:
    """Train `recipe` on the scenes and images under `data`, or resume the existing run.

    The PSNR is measured on the validation paths, or else on `data`. `steps` or `minutes` overrides
    the recipe's length. `grid` and `layout` are those of `read`, for inputs that do not record
    them: with `layout`, every image is a light field; with `grid` alone, a directory of that many
    images is one. `grid` also applies to HDF5 files.
    """
    if steps is not None and minutes is not None:
        raise InputError("pass `steps` or `minutes`, not both")
    if any(x is not None and not 0 < x < math.inf for x in (steps, minutes, checkpoint_every)):
        raise InputError("`steps`, `minutes` and `checkpoint_every` must be above 0")
    if not 0 <= seed < 2**64:
        raise InputError(f"`seed` must be from 0 to 2^64 - 1, not {seed}")
    torch.manual_seed(seed)  # a custom network is created with its recipe
    config, directory = load_recipe(recipe, custom_network), output_directory
    if runtime_options.threads:
        torch.set_num_threads(runtime_options.threads)
    torch.manual_seed(seed)
    network = config.custom_network or build_network(config.network)

    with init_distributed(runtime_options.device) as context, ExitStack() as stack:
        _check_data_settings(config, network, context.world_size)
        if runtime_options.exact:
            stack.enter_context(force_ieee_float32())
        state = RunState({"recipe": config.tables, "seed": seed}, origin={"source": None})
        checkpoint_path = directory / CHECKPOINT_FILENAME
        if initial_model and not checkpoint_path.exists():
            load_initial_weights(initial_model, network, state)
        context.compute_on_main(partial(lock_run_directory, directory, stack))
        if checkpoint := read_checkpoint(directory) if checkpoint_path.exists() else None:
            check_model_matches_checkpoint(directory, checkpoint[0])
            if initial_model:
                check_same_initial_model(initial_model, directory, checkpoint[0])
        if not context.is_main_process:
            log, progress = lambda line: None, ignore_progress
        graphs = {}
        if config.custom_network and context.is_main_process:
            graphs = export_custom_graphs(config.custom_network)  # every checkpoint needs them

        def decode_paths(paths: Sequence[Path]) -> DecodedData:
            plot_path = directory.resolve() / PLOT_FILENAME  # the run may be in a data directory
            sources = find_sources(paths, grid, layout, plot_path, log)
            return decode_data(*sources, directory, stack, progress, log)

        train_data = map_data(context.compute_on_main(partial(decode_paths, data)), directory)
        state.identity["data"], state.data_sha256 = list(train_data.names), train_data.sha256
        dataset_class = DATASETS[network.dataset_name]
        create_dataset = partial(dataset_class, config.data, network, train_data)
        loader = BatchLoader(create_dataset, config.data, seed, context)
        optimizer = create_optimizer(config.train, network.to(context.device))
        if checkpoint:
            check_same_run(directory, checkpoint[0], state)
            state = replace(checkpoint[0], data_sha256=train_data.sha256)
            restore_checkpoint(checkpoint[1], network, optimizer)
            log(f"resuming from step {state.step}")
            if any(isinstance(x, torch.nn.Module) for x in (recipe, custom_network)):
                log_warning(
                    f"{directory} is resumed, so its weights of step {state.step} replace the "
                    "module's; to start again, choose another output_directory"
                )
        steps = steps or config.train.steps or (config.train.epochs or 0) * loader.steps_per_epoch
        duration, module = TrainingDuration(steps, minutes), network.get_training_module()

        if context.is_main_process:
            held_out_data = (
                map_data(decode_paths(validation_paths), directory)
                if validation_paths
                else train_data
            )
            settings = config.data.get_validation_settings(held_out_data)
            dataset = dataset_class(settings, network, held_out_data, VALIDATION_SEED)
            validator = create_validator(module, dataset, config.train.margin, context.device)
            label = "validation patches" if validation_paths else "training patches"
            logger = stack.enter_context(closing(MetricsLogger(directory, state, validator, label)))
            if not checkpoint:
                logger.log_metrics()
            elif duration.get_progress_fraction(state) >= 1:  # perhaps killed before this write
                _save_model_and_log(network, graphs, context.device, logger)

        def save_run() -> None:
            if context.is_main_process:
                save_checkpoint(directory, state, network, optimizer)
                _save_model_and_log(network, graphs, context.device, logger)
                remaining_minutes = duration.estimate_remaining_minutes(state)
                log(f"{logger.format_last_row()}; {remaining_minutes:.1f} min left")

        run_training_loop(
            module,
            optimizer,
            loader,
            config.train,
            state,
            duration,
            context=context,
            force_float32=runtime_options.exact,
            use_compile=use_compile,
            checkpoint_every=checkpoint_every,
            log_metrics=logger.log_metrics if context.is_main_process else lambda **metrics: None,
            on_checkpoint=save_run,
            on_step=lambda: progress(int(duration.get_progress_fraction(state) * 10**4), 10**4),
        )
        context.wait_for_all_ranks()  # before the cache files are deleted
        if context.is_main_process and not config.custom_network:
            names = network.get_graphs()
            _write_graphs(directory, {x: get_serialized_graph(config.network, x) for x in names})
    return state
