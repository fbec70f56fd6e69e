"""The runtime inside a host program: forks, unusable GPUs and process-wide settings."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import viewfill
from viewfill.core.options import RuntimeOptions

FORK_SCRIPT = """
import os, signal, sys
import numpy as np
import viewfill

image = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
if sys.argv[1] == "evicted":  # more sessions than the cache holds, which leaves idle thread pools
    for thread_count in range(1, 16):
        viewfill.upscale(image[:16, :16], 2, model="fsrcnn", device="cpu", threads=thread_count)
options = {"model": "fsrcnn", "device": "cpu", "exact": True}
expected = viewfill.upscale(image, 2, **options)
if (pid := os.fork()) == 0:
    signal.alarm(40)
    for threads in None, 1, 2:
        result = viewfill.upscale(image, 2, threads=threads, **options)
        np.testing.assert_allclose(result, expected, atol=1)
    sys.exit(0)
assert os.waitpid(pid, 0)[1] == 0
np.testing.assert_array_equal(viewfill.upscale(image, 2, **options), expected)
"""


def run_script(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("cache_state", ["warm", "evicted"])
def test_upscale_in_forked_child_matches_parent(cache_state):
    run_script(FORK_SCRIPT, cache_state)


def test_inference_leaves_environment_unchanged():
    script = """
import os, numpy, viewfill
os.environ.pop("OPENVINO_TELEMETRY_OPTOUT", None)
os.environ["ORT_DISABLE_TELEMETRY"] = "true"
viewfill.upscale(numpy.zeros((8, 8, 3), "u1"), 2, model="fsrcnn", device="cpu")
import viewfill.models.export
print(os.environ.get("OPENVINO_TELEMETRY_OPTOUT"), os.environ["ORT_DISABLE_TELEMETRY"])
"""
    assert run_script(script).split() == ["None", "true"]


@pytest.fixture
def unusable_gpu(monkeypatch):
    """NVML counts a GPU on which no kernel runs."""
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        pytest.skip("needs a machine without a GPU")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(shutil, "which", lambda name: name)


def test_upscale_auto_device_with_unusable_gpu_uses_cpu(unusable_gpu):
    image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    result = viewfill.upscale(image, 2, model="fsrcnn", threads=5)  # not a cached session
    np.testing.assert_array_equal(result, viewfill.upscale(image, 2, model="fsrcnn", device="cpu"))


def test_upscale_explicit_unusable_gpu_raises_input_error(unusable_gpu):
    with pytest.raises(viewfill.InputError, match="cannot use the cuda device"):
        viewfill.upscale(np.zeros((8, 8, 3), np.uint8), 2, model="fsrcnn", device="cuda")


def test_torch_session_with_host_fp32_precision_runs_and_restores_it():
    script = """
import numpy, torch
from viewfill.models.registry import find_model
from viewfill.backends.torch_session import TorchSession
session = TorchSession(find_model("fsrcnn"), "x2", torch.device("cpu"), True)
operators = torch.backends.cudnn.conv, torch.backends.cuda.matmul
session.function = lambda x: print(*(op.fp32_precision for op in operators)) or x
for precision in "tf32", "ieee":
    torch.backends.fp32_precision = precision
    torch.backends.cudnn.rnn.fp32_precision = "ieee"
    session(numpy.zeros((1, 1, 8, 8), "f"))
    print(*(op.fp32_precision for op in operators))
"""
    assert run_script(script).split() == ["ieee"] * 2 + ["tf32"] * 2 + ["ieee"] * 4


@pytest.mark.parametrize(("default_type", "expected"), [("f32", "float32"), ("bf16", "bfloat16")])
def test_get_runtime_info_uses_bfloat16_only_if_native(monkeypatch, default_type, expected):
    from viewfill.backends import openvino_session
    from viewfill.backends.devices import get_runtime_info

    properties = {
        "OPTIMIZATION_CAPABILITIES": ["BF16", "FP32"],  # also listed for AVX2_VNNI_2
        "INFERENCE_PRECISION_HINT": getattr(openvino_session.openvino.Type, default_type),
    }
    core = SimpleNamespace(get_property=lambda device, name: properties[name])
    monkeypatch.setattr(openvino_session, "_CORE", core)
    assert get_runtime_info(RuntimeOptions("cpu")) == ("cpu", expected)
    assert get_runtime_info(RuntimeOptions("cpu", exact=True)) == ("cpu", "float32")
