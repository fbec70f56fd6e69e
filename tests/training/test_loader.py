import torch

from viewfill.data.datasets.base import BatchSettings, PatchDataset
from viewfill.training.distributed import DistributedContext
from viewfill.training.loader import BatchLoader


class StepDataset(PatchDataset):
    def _prepare_sources(self, network, data):
        self.epoch_size = 1

    def create_batch(self, random, step):
        return [torch.tensor([step])]


def test_batch_loader_with_reuse_repeats_each_batch_that_often():
    settings, context = BatchSettings(reuse=5), DistributedContext(torch.device("cpu"))
    loader = BatchLoader(
        lambda *rest: StepDataset(settings, None, None, *rest), settings, 0, context
    )
    samples = [int(loader.get_batch(step)[0]) for step in range(9000)]
    assert 4 < len(samples) / len(set(samples)) < 6
