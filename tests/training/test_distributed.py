import pytest
import torch

from viewfill import InputError
from viewfill.training import distributed


def test_init_distributed_with_mps_uses_cpu_or_raises(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    for name in "init_process_group", "destroy_process_group", "barrier":
        monkeypatch.setattr(distributed.dist, name, lambda *arguments, **options: None)
    monkeypatch.setattr(distributed.dist, "get_rank", lambda: 0)
    monkeypatch.setattr(distributed.dist, "get_world_size", lambda: 2)
    with distributed.init_distributed("auto") as context:
        assert context.device.type == "cpu"
    with pytest.raises(InputError, match="mps"), distributed.init_distributed("mps"):
        pass
