"""Print the time of a training step, and the share of it that creates the batch.

python benchmarks/training.py --device cuda [--steps N] [RECIPE...]
"""

import argparse
import time
from functools import partial

import numpy as np
import torch
from measurement import make_corners

from viewfill.data.sources import TrainingData
from viewfill.nn.registry import build_network
from viewfill.training.distributed import DistributedContext
from viewfill.training.loader import BatchLoader
from viewfill.training.recipe import DATASETS, load_recipe
from viewfill.training.trainer import create_optimizer, run_training_step

_GPU_RECIPES = [f"{name}-gpu" for name in ("sweepnet", "prexnet", "restore", "fast", "afbnet")]
_WARMUP_STEPS = 3  # one for each scale


def measure_step(name: str, steps: int, first_step: int, device_name: str = "cpu") -> list[str]:
    """The mean ms of `steps` steps, and the share of data. Early steps render more scenes."""
    recipe, device = load_recipe(name), torch.device(device_name)
    views = np.tile(make_corners((375, 540)), (4, 4, 1, 1, 1))
    network, data = build_network(recipe.network).to(device), TrainingData([views], [views[0, 0]])
    create_dataset = partial(DATASETS[network.dataset_name], recipe.data, network, data)
    loader = BatchLoader(create_dataset, recipe.data, 0, DistributedContext(device))
    module, optimizer = network.get_training_module(), create_optimizer(recipe.train, network)
    torch.backends.cudnn.benchmark = True

    def read_clock() -> float:
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    times = []
    for step in range(first_step, first_step + _WARMUP_STEPS + steps):
        start, batch, batch_end = read_clock(), loader.get_batch(step), read_clock()
        run_training_step(module, optimizer, batch, recipe.train, force_float32=False)
        times.append((batch_end - start, read_clock() - start))
    data_seconds, seconds = np.mean(times[_WARMUP_STEPS:], 0)
    return [f"{1000 * seconds:.0f}", f"{data_seconds / seconds:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=_GPU_RECIPES)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=48)
    parser.add_argument("--first-step", type=int, default=400)
    options = parser.parse_args()
    print("| Recipe | A step, ms | Of which data |\n|---|---|---|")
    for name in options.recipes:
        cells = measure_step(name, options.steps, options.first_step, options.device)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
