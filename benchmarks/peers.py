"""Quality against time at ×4, for the shipped upscalers and any peers, as a table and a chart.

python benchmarks/peers.py SET5 [PEER.onnx ...]

A peer maps RGB in 0..1, float32 [1, 3, H, W] with dynamic H and W, to four times that size.
It is named after its file, and run on ONNX Runtime and on OpenVINO, there also in int8 after
post-training quantization.
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
from matplotlib.figure import Figure
from tables import ROOT, describe_machine, publish_table

import viewfill
from viewfill.backends.devices import get_runtime_info
from viewfill.backends.openvino_session import OpenVinoSession, read_graph
from viewfill.core.options import RuntimeOptions
from viewfill.core.resize import resize
from viewfill.models.export import onnxruntime
from viewfill.models.registry import list_models
from viewfill.sample import CORNERS

SCALE = 4
ROUNDS, CALLS = 6, 5
MARKERS = {"viewfill": "o", "ONNX Runtime": "s", "OpenVINO": "^", "OpenVINO in int8": "v"}
Entry = tuple[str, str]  # an engine and a model
Upscale = Callable[[np.ndarray], np.ndarray]


def upscale_uint8(network: Upscale, image: np.ndarray) -> np.ndarray:
    """A peer from uint8 to uint8, with the least possible conversion."""
    planes = network(cv2.dnn.blobFromImage(image, 1 / 255))[0]
    return cv2.merge([cv2.addWeighted(p, 255, p, 0, 0, dtype=cv2.CV_8U) for p in planes])


def load_on_onnx_runtime(file: Path) -> Upscale:
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return partial(upscale_uint8, lambda planes: session.run(None, {name: planes})[0])


def load_on_openvino(file: Path) -> Upscale:
    backend = OpenVinoSession(
        read_graph(file.read_bytes(), str(file), {}),
        None,
        get_runtime_info(RuntimeOptions("cpu")).precision,
        None,
        1,
    )
    return partial(upscale_uint8, backend)


def load_in_int8(file: Path) -> Upscale:
    """Calibrated on the bundled sample, with the 7-bit weights that AVX2 requires."""
    from onnxruntime.quantization import QuantType, quantize_static

    name = onnx.load(file).graph.input[0].name
    views = viewfill.read(CORNERS).views[:, 0]
    batches = ({name: cv2.dnn.blobFromImage(view, 1 / 255)} for view in views)
    with tempfile.TemporaryDirectory() as directory:
        quantize_static(
            file,
            quantized := Path(directory, file.name),
            SimpleNamespace(get_next=partial(next, batches, None)),
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
        )
        return load_on_openvino(quantized)


def measure_upscalers(
    upscalers: dict[Entry, Upscale], images: Path
) -> dict[Entry, tuple[float, float]]:
    """PSNR on the set, and the minimum milliseconds for a 640×360 image.

    Timings are interleaved, so that a change in machine load affects all models equally.
    """
    image = resize(viewfill.read(CORNERS).views[0, 0], (360, 640))
    seconds: dict[Entry, list[float]] = {entry: [] for entry in upscalers}
    for _ in range(ROUNDS):
        for entry, upscale in upscalers.items():
            seconds[entry] += timeit.repeat(partial(upscale, image), number=1, repeat=CALLS)
    results = {}
    for entry, upscale in upscalers.items():
        (scores,) = viewfill.evaluate(images, {"model": upscale}, scale=SCALE).sets.values()
        results[entry] = scores.means["model"].score.psnr, 1000 * min(seconds[entry])
    return results


def draw_chart(results: dict[Entry, tuple[float, float]], images: Path) -> None:
    axes = (figure := Figure((6.4, 4), layout="constrained")).subplots()
    for backend, marker in MARKERS.items():
        models = {
            name: result
            for (backend_name, name), result in results.items()
            if backend_name == backend
        }
        axes.scatter(
            *np.reshape(list(models.values()), (-1, 2)).T[::-1], marker=marker, label=backend
        )
        for name, (psnr, time) in models.items():
            axes.annotate(
                name,
                (time, psnr),
                (0, -12 if marker == "^" else 6),
                textcoords="offset points",
                ha="center",
                size=8,
            )
    axes.set(xlabel="640×360 to ×4, ms", ylabel=f"{images.name} ×4, dB", xlim=0)
    axes.margins(0.1)
    axes.legend(loc="lower right")
    figure.savefig(ROOT / "docs" / "images" / "peers.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("peers", type=Path, nargs="*")
    options = parser.parse_args()
    upscalers: dict[Entry, Upscale] = {}
    for model in list_models():
        if model.spec.scales and not model.spec.clues:
            upscale = partial(viewfill.upscale, scale=SCALE, model=model.name)
            upscalers["viewfill", model.name] = upscale
            if model.spec.int8:
                upscalers["viewfill", f"{model.name} --exact"] = partial(upscale, exact=True)
    loaders = load_on_onnx_runtime, load_on_openvino, load_in_int8
    for backend, load in zip(list(MARKERS)[1:], loaders, strict=True):
        upscalers |= {(backend, file.stem): load(file) for file in options.peers}
    results = measure_upscalers(upscalers, options.images)
    rows = [
        [
            f"`{name}`" if backend == "viewfill" else f"{name} on {backend}",
            f"{psnr:.2f}",
            f"{ms:.0f}",
        ]
        for (backend, name), (psnr, ms) in results.items()
    ]
    publish_table(
        "peers", ["Model", f"{options.images.name} ×4, dB", "ms"], rows, describe_machine()
    )
    draw_chart(results, options.images)


if __name__ == "__main__":
    main()
