"""Time every shipped model on a CUDA device, and print a table.

python benchmarks/gpu.py [--profile]

`--profile` also prints the stages and the slowest operators of SweepNet from device tensors.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from cv2 import getNumThreads
from measurement import make_corners
from tables import format_row

import viewfill
from viewfill.backends.cuda_graphs import CudaGraphCache, call_eagerly
from viewfill.backends.torch_session import enter_inference_context
from viewfill.core.arrays import convert_to_array
from viewfill.geometry.analysis import analyze_tracks, track_points
from viewfill.io.inputs import convert_views
from viewfill.models.registry import find_model, list_models
from viewfill.pipelines.densify import check_densifier_input, tensors

DENSIFY_JOB = "540×375, 2×2 → 7×7"
MAX_CALL_COUNT, MAX_SECONDS = 15, 0.5  # for each timing


def measure_milliseconds(function: Callable[[], Any]) -> float:
    """The median time of several calls, each until the device is idle."""
    times: list[float] = []
    while len(times) < MAX_CALL_COUNT and sum(times) < MAX_SECONDS:
        torch.cuda.synchronize()
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def list_jobs() -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """(model name, job, function) for each row of the table."""
    corners, image = make_corners((375, 540)), make_corners((360, 640))[0, 0]
    light_field = viewfill.densify(make_corners((188, 270)), (5, 5), "flow")
    for model in filter(lambda model: model.directory, list_models()):
        if model.method == "sweepnet":
            call = partial(viewfill.densify, torch.tensor(corners, device="cuda"))
            yield model.name, f"{DENSIFY_JOB}, from device tensors", call
        if model.task == "densify":
            yield model.name, DENSIFY_JOB, partial(viewfill.densify, corners)
        elif model.spec.clues:
            yield model.name, "5×5 views of 270×188, ×4", partial(viewfill.upscale, light_field, 4)
        else:
            yield model.name, "640×360, ×4", partial(viewfill.upscale, image, 4)


def print_table() -> None:
    header = ["Model", "Job", "ms", "`--exact`, ms", "Mean difference, levels", "Largest"]
    print(format_row(header))
    for name, job, call in list_jobs():
        times, results = [], []
        for exact in False, True:
            run = partial(call, model=name, device="cuda", exact=exact)
            results.append(convert_to_array(run(), "result").astype(np.int16))
            if find_model(name).method == "sweepnet":
                run()  # captures the CUDA graphs
            times.append(f"{measure_milliseconds(run):.0f}")
        errors = np.abs(results[0] - results[1])
        row = [f"`{name}`", job, *times, f"{errors.mean():.3f}", str(errors.max())]
        print(format_row(row), flush=True)
    host = f"{torch.cuda.get_device_name()} with {getNumThreads()} CPU threads"
    print(f"Measured on {host}, in PyTorch {torch.__version__}.")


def record_graph_calls(function: Callable[[], Any]) -> dict[str, list[Callable[[], Any]]]:
    """The calls of `CudaGraphCache.call` that `function` makes, by the name of the stage."""
    method, calls = CudaGraphCache.call, defaultdict(list)
    with patch.object(CudaGraphCache, "call", autospec=True, side_effect=method) as spy:
        function()
    for arguments, keywords in spy.call_args_list:
        calls[arguments[1].__name__].append(partial(method, *arguments, **keywords))
    return calls


def print_profile() -> None:
    corners, model = torch.tensor(make_corners((375, 540)), device="cuda"), find_model("sweepnet")
    densify = partial(viewfill.densify, corners, model=model.name)
    light_field = convert_views(corners, "corners")
    tracks = track_points(light_field)

    def print_time(label: str, function: Callable[[], Any]) -> None:
        function(), function()
        print(f"{measure_milliseconds(function):7.1f} ms  {label}", flush=True)

    print_time("whole call", densify)
    print(f"{torch.cuda.max_memory_reserved() / 1e6:7.0f} MB  reserved at the peak")
    planar = corners.movedim(-1, 2).div(255).contiguous()
    print_time("whole call, float32 [C, H, W]", partial(viewfill.densify, planar, model=model.name))
    print_time("host: copy of the input", partial(convert_views, corners, "corners"))
    print_time("host: validation", partial(check_densifier_input, light_field, model))
    print_time("host: tracking", partial(track_points, light_field))
    print_time("host: analysis of the tracks", partial(analyze_tracks, tracks))
    with (
        patch.object(tensors, "check_densifier_input"),
        patch.object(tensors, "analyze_light_field", return_value=analyze_tracks(tracks)),
    ):
        print_time("without the host's stages", densify)
        print_time("the same, with memory=8GB", partial(densify, memory=8 * 10**9))
        for name, calls in record_graph_calls(densify).items():
            with enter_inference_context(allow_tf32=True):
                print_time(f"device: each of {len(calls)} × {name}", calls[0])
        with patch.object(CudaGraphCache, "call", staticmethod(call_eagerly)):
            print_time("the same, without CUDA graphs", densify)
            with torch.profiler.profile(record_shapes=True) as profile:
                densify()
                torch.cuda.synchronize()
    for by_shape in False, True:
        events = [x for x in profile.key_averages(by_shape) if x.key.startswith("aten::")]
        for event in sorted(events, key=lambda x: -x.self_device_time_total)[:16]:
            label = f"{event.count} × {event.key} {str(event.input_shapes)[:80]}"
            print(f"{event.self_device_time_total / 1000:7.1f} ms  {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true")
    if parser.parse_args().profile:
        print_profile()
    print_table()


if __name__ == "__main__":
    main()
