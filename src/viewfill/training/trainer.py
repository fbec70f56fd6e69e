"""The training step and loop, shared by all networks."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from viewfill.core.errors import InputError
from viewfill.nn.losses import LOSSES
from viewfill.training.checkpoint import RunState
from viewfill.training.distributed import DistributedContext
from viewfill.training.loader import BatchLoader
from viewfill.training.recipe import TrainSettings
from viewfill.training.soap import Soap

_CHECKPOINT_INTERVAL_SECONDS = 120
_MIN_LOG_FRACTION = 1 / 100  # of the run between two log rows, unless a checkpoint is due
_MIN_LOG_STEPS = 20
_COMPILE_OPTIONS: dict[str, Any] = {"force_layout_optimization": True}  # always channels-last


@dataclass(frozen=True)
class TrainingDuration:
    """The total length of a run, across interruptions: `minutes` if set, else `steps`."""

    steps: int
    minutes: float | None = None

    def get_progress_fraction(self, state: RunState) -> float:
        return state.seconds / 60 / self.minutes if self.minutes else state.step / self.steps

    def estimate_remaining_minutes(self, state: RunState) -> float:
        return max(0, 1 / self.get_progress_fraction(state) - 1) * state.seconds / 60


def create_optimizer(settings: TrainSettings, network: nn.Module) -> torch.optim.Optimizer:
    soap = partial(Soap, precondition_frequency=settings.refresh)
    factory = torch.optim.AdamW if settings.optimiser == "adam" else soap
    return factory(network.parameters(), settings.rate, weight_decay=settings.weight_decay)


def get_learning_rate(
    settings: TrainSettings, step: int, steps_per_epoch: int, progress_fraction: float
) -> float:
    """Apply linear warmup, step decay and the final linear decay to `settings.rate`."""
    rate = settings.rate * min(1, (step + 1) / (settings.warmup + 1))
    if settings.halve_every:
        rate = math.ldexp(rate, -(step // (steps_per_epoch * settings.halve_every)))
    return rate * min(1, (1 - progress_fraction) / settings.decay) if settings.decay else rate


def crop_border(patches: Tensor, border: int) -> Tensor:
    return patches[..., border : -border or None, border : -border or None]


def split_output(output: Tensor | tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor | float]:
    """Return a training module's prediction and its auxiliary loss, which defaults to 0."""
    return output if isinstance(output, tuple) else (output, 0.0)


def _supports_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM in the yielded list, so that they never interrupt a step.

    Only the main thread receives signals, and only it may set their handlers.
    """
    received: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread
    }
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def run_training_step(
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    batch: list[Tensor],
    settings: TrainSettings,
    force_float32: bool,
) -> float:
    """Return the loss after one update, or NaN without an update if any gradient is not finite."""
    *inputs, target = batch
    use_bfloat16 = not force_float32 and _supports_bfloat16(target.device)
    with torch.autocast(target.device.type, torch.bfloat16, enabled=use_bfloat16):
        prediction, auxiliary_loss = split_output(module(*inputs))
    cropped = (crop_border(x, settings.margin) for x in (prediction.float(), target))
    loss = LOSSES[settings.loss](*cropped) + auxiliary_loss
    optimizer.zero_grad()
    loss.backward()
    gradients = [p.grad for p in module.parameters() if p.grad is not None]
    # One `item` checks both the loss and the gradients, since each call synchronizes the GPU.
    loss_value = (loss.detach() + 0 * nn.utils.get_total_norm(gradients)).item()
    if not math.isfinite(loss_value):
        return math.nan
    optimizer.step()
    return loss_value


def run_training_loop(
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    loader: BatchLoader,
    settings: TrainSettings,
    state: RunState,
    duration: TrainingDuration,
    *,
    context: DistributedContext,
    force_float32: bool,
    use_compile: bool,
    checkpoint_every: int | None,
    log_metrics: Callable[..., None],
    on_checkpoint: Callable[[], None],
    on_step: Callable[[], None],
) -> None:
    """Train until `duration` is over, updating `state`.

    `on_checkpoint` is called every `checkpoint_every` steps (default: every two minutes), at the
    end, and on a signal, which then raises KeyboardInterrupt. `log_metrics` receives the `rate`
    and the mean `loss` before each checkpoint, and up to 100 more times.
    """
    module = context.wrap_ddp(module.train())
    torch.backends.cudnn.benchmark = True  # every batch has one of a few shapes
    if use_compile:
        # Silences the graph-break warning about reading a batch's scale, which selects a graph.
        logging.getLogger("torch._dynamo").setLevel(logging.ERROR)
        module = cast(nn.Module, torch.compile(module, dynamic=False, options=_COMPILE_OPTIONS))
    losses: list[float] = []
    checkpoint_time, logged_fraction = state.seconds, duration.get_progress_fraction(state)
    with _defer_signals() as signals:
        while (fraction := duration.get_progress_fraction(state)) < 1:
            start, cpu_start = time.perf_counter(), time.process_time()
            rate = get_learning_rate(settings, state.step, loader.steps_per_epoch, fraction)
            for group in optimizer.param_groups:
                group["lr"] = rate
            batch = loader.get_batch(state.step)
            loss = run_training_step(module, optimizer, batch, settings, force_float32)
            loss, seconds, cpu_seconds, signal_count = context.all_reduce_mean(
                loss, time.perf_counter() - start, time.process_time() - cpu_start, len(signals)
            )
            if math.isnan(loss):
                raise InputError(
                    f"the loss is not finite at step {state.step + 1}; the last checkpoint is "
                    "kept. Check the data, or lower the recipe's rate"
                )
            losses.append(loss)
            state.step += 1
            state.seconds += seconds
            state.cpu_seconds += cpu_seconds * context.world_size

            should_save = state.seconds - checkpoint_time >= _CHECKPOINT_INTERVAL_SECONDS
            if checkpoint_every:
                should_save = state.step % checkpoint_every == 0
            should_save |= signal_count > 0 or duration.get_progress_fraction(state) >= 1
            should_log = fraction - logged_fraction >= _MIN_LOG_FRACTION
            if should_save or (should_log and len(losses) >= _MIN_LOG_STEPS):
                log_metrics(rate=rate, loss=sum(losses) / len(losses))
                losses, logged_fraction = [], fraction
            if should_save:
                on_checkpoint()
                checkpoint_time = state.seconds
            if signal_count:
                raise KeyboardInterrupt
            on_step()
