"""Selection of a GPU by `auto`. PyTorch's CPU device acts as the GPU, with injected faults."""

from functools import cache
from itertools import cycle

import pytest
import torch

from viewfill.backends import devices, self_test, torch_session
from viewfill.core.options import RuntimeOptions


@pytest.fixture(autouse=True)
def mock_gpu(monkeypatch):
    probe_device = torch_session._probe_device.__wrapped__
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch_session, "uses_float16", lambda *_: True)
    monkeypatch.setattr(
        torch_session, "_probe_device", cache(lambda _, **options: probe_device("cpu", **options))
    )
    torch_session._warn_once.cache_clear()


def inject_fault(monkeypatch, name, corrupt_result):
    """Apply `corrupt_result` to every second result of an operator, which is the GPU's."""
    operator, transforms = self_test.OPERATORS[name], cycle([torch.clone, corrupt_result])
    for table in self_test.OPERATORS, self_test.CONVOLUTIONS:
        if name in table:
            monkeypatch.setitem(table, name, lambda *x: next(transforms)(operator(*x)))


def raise_not_implemented(result):
    raise NotImplementedError("unsupported padding mode\nsecond line")


def test_find_gpu_auto_with_correct_gpu_selects_it_and_keeps_random_state(caplog):
    state = torch.get_rng_state()
    assert devices.find_gpu(RuntimeOptions()) == "cuda"
    assert not caplog.records
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "corrupt_result", "cause"),
    [
        ("scatter_reduce", lambda x: 0.999 * x, "scatter_reduce in float32 differs"),
        ("pixel_shuffle", lambda x: x.flip(-1), "pixel_shuffle in float32 differs"),
        ("conv2d", lambda x: x * (torch.nan if x.itemsize == 2 else 1), "conv2d in float16"),
        ("grid_sample", raise_not_implemented, "unsupported padding mode"),
    ],
)
def test_find_gpu_auto_with_faulty_operator_warns_once_and_selects_cpu(
    monkeypatch, caplog, name, corrupt_result, cause
):
    inject_fault(monkeypatch, name, corrupt_result)
    assert [devices.find_gpu(RuntimeOptions()) for _ in range(2)] == [None, None]
    (message,) = caplog.messages
    assert cause in message
    assert "\n" not in message


def test_find_gpu_explicit_device_skips_self_test(monkeypatch):
    inject_fault(monkeypatch, "grid_sample", raise_not_implemented)
    assert devices.find_gpu(RuntimeOptions("cuda")) == "cuda"
