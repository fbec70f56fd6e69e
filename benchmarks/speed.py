"""Time viewfill beside its baselines, and rewrite the speed tables in the docs.

python benchmarks/speed.py [densify] [upscale] [groups] [peak] [data]

Each timing has a process of its own, so that its peak memory is its own. Needs the `dev` extra,
8 GB of memory, and an otherwise idle machine.
"""

import argparse
import math
import resource
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from measurement import get_peak_gigabytes, make_corners, run_in_subprocess
from tables import describe_machine, publish_table

import viewfill
from viewfill.core.pixels import compute_luma
from viewfill.models.registry import ModelInfo, list_models

LYTRO = (375, 540)
QUARTER = (188, 270)


def time_call(call: Callable[[], object], repeats: int) -> tuple[float, float, float]:
    """Seconds of the first call and of the fastest one, and this process's peak memory in GB."""
    seconds = timeit.repeat(call, number=1, repeat=repeats)
    return seconds[0], min(seconds), get_peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def save_untrained(group_count: int, directory: Path) -> int:
    """Write the paper's network as a model, and count its parameters. Weights do not alter time."""
    from viewfill.models.serialization import save_model
    from viewfill.nn import PrexNet

    network = PrexNet(group_count)
    save_model(directory, network, {"network": {"name": "prexnet", "groups": group_count}})
    return sum(parameter.numel() for parameter in network.parameters())


def time_as_written() -> tuple[float, float, float]:
    import torch

    from viewfill.nn import PrexNet

    network, planes = (
        PrexNet(),
        torch.from_numpy(compute_luma(make_corners(LYTRO))).reshape(1, 4, *LYTRO),
    )
    with torch.no_grad():
        network(planes[..., :32, :32])
        return time_call(lambda: network(planes), 1)


def time_densify(
    model: str, size: tuple[int, int], repeats: int, passes: int | None = None
) -> tuple[float, float, float]:
    inputs = make_corners(size)
    return time_call(
        lambda: viewfill.densify(inputs, model=model, passes=passes, device="cpu"), repeats
    )


def measure_densifying() -> None:
    measure = partial(run_in_subprocess, time_densify)
    times = {
        "The paper's network as written: eager PyTorch, float32, luma": run_in_subprocess(
            time_as_written
        ),
        "`prexnet-12`": measure("prexnet-12", LYTRO, 2),
        "`prexnet --passes 1`": measure("prexnet", LYTRO, 5, 1),
    }
    for name in "prexnet", "guided", "sweepnet", "sweepnet-fast", "flow", "blend":
        times[f"`{name}`"] = measure(name, LYTRO, 5)
    baseline_seconds = next(iter(times.values()))[1]
    rows = [
        [
            name,
            f"{first:.2f}",
            f"{best:.2f}",
            f"{baseline_seconds / best:.1f}×",
            f"{peak_memory:.2f}",
        ]
        for name, (first, best, peak_memory) in times.items()
    ]
    header = ["Method", "First call, s", "Once loaded, s", "Speed-up", "Peak memory, GB"]
    publish_table("densify-speed", header, rows, describe_machine())


def time_upscale(model: str, scale: int) -> tuple[float, float, float]:
    light_field = viewfill.densify(make_corners(QUARTER), (5, 5), "flow")
    return time_call(lambda: viewfill.upscale(light_field, scale, model, device="cpu"), 3)


def measure_upscaling() -> None:
    rows = [
        [
            f"`{model}`",
            *(f"{run_in_subprocess(time_upscale, model, scale)[1]:.2f}" for scale in (2, 4)),
        ]
        for model in ("multiview", "afbnet", "fast")
    ]
    publish_table("field-speed", ["Model", "×2, s", "×4, s"], rows, describe_machine())


def measure_groups() -> None:
    rows = []
    for count in 3, 6, 9, 12, 15:
        with tempfile.TemporaryDirectory() as directory:
            parameters = run_in_subprocess(save_untrained, count, Path(directory))
            _, seconds, _ = run_in_subprocess(time_densify, directory, QUARTER, 2)
        rows.append([str(count), f"{parameters / 1e6:.2f}", f"{seconds:.1f}"])
    publish_table("groups-speed", ["Groups", "Parameters, M", "Seconds"], rows, describe_machine())


def time_graph(model: ModelInfo, name: str, size: tuple[int, int]) -> tuple[int, float]:
    """The multiply-adds of a graph's convolutions at `size`, and its seconds in float32."""
    from viewfill.backends.openvino_session import OpenVinoSession, read_graph

    graph = read_graph(model.get_graph_path(name).read_bytes(), name, model.load_weights())
    shapes = [
        list(port.shape) if shape.is_static else [1, shape[1].get_length(), *size]
        for port in graph.inputs
        for shape in [port.partial_shape]
    ]
    session = OpenVinoSession(graph, None, "float32", None, 1)
    graph.reshape(dict(enumerate(shapes)))
    multiply_add_count = sum(
        math.prod(op.get_output_shape(0)) * math.prod(list(op.get_input_shape(1))[1:])
        for op in graph.get_ops()
        if op.get_type_name() == "Convolution"
    )
    inputs = [np.random.default_rng(0).random(shape, np.float32) for shape in shapes]
    return multiply_add_count, time_call(partial(session, *inputs), 4)[1]


def measure_matmul_rate() -> float:
    matrix = np.ones((3072, 3072), np.float32)
    return 2 * len(matrix) ** 3 / time_call(lambda: matrix @ matrix, 5)[1]


def measure_peak() -> None:
    peak_rate = run_in_subprocess(measure_matmul_rate)
    rows = [["NumPy's matrix product", "", f"{peak_rate / 1e9:.0f}", "100%"]]
    sizes = {"body": (376, 540), "choose": (188, 270), "x4": (376, 540)}
    for model, (name, size) in product(list_models(), sizes.items()):
        if model.directory and model.get_graph_path(name).is_file():
            multiply_add_count, seconds = run_in_subprocess(time_graph, model, name, size)
            rate = 2 * multiply_add_count / seconds
            figures = (
                f"{multiply_add_count / (376 * 540) / 1e3:.1f}",
                f"{rate / 1e9:.0f}",
                f"{rate / peak_rate:.0%}",
            )
            rows.append([f"`{model.name}`, {name}", *figures])
    header = ["Graph", "Thousand multiply-adds a pixel", "GFLOP/s", "Of the peak"]
    publish_table("peak", header, rows, describe_machine())


def measure_data() -> None:
    from training import measure_step

    cases = ("sweepnet", 48, 400), ("prexnet", 96, 400), ("restore", 48, 400), ("afbnet", 48, 0)
    rows = [[f"`{case[0]}`", *run_in_subprocess(measure_step, *case)] for case in cases]
    publish_table("data-speed", ["Recipe", "A step, ms", "Of which data"], rows, describe_machine())


def main() -> None:
    tables = {
        "densify": measure_densifying,
        "upscale": measure_upscaling,
        "groups": measure_groups,
        "peak": measure_peak,
        "data": measure_data,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="all by default")
    names = parser.parse_args().tables or list(tables)
    if unknown := set(names) - set(tables):
        parser.error(f"no table {unknown.pop()}; choose from {', '.join(tables)}")
    for name in names:
        tables[name]()


if __name__ == "__main__":
    main()
