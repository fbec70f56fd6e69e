"""`guided`: a compact Prex-Net, and a small network that fuses its views with warped corners.

Prex-Net reconstructs thin objects and depth edges, but only at small disparity. Warping preserves
texture at any disparity: by optical flow in smooth regions, and by plane sweep at depth edges.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.core.channel_layout import GUIDED_LAYOUT
from viewfill.nn.base import Graph, Network, copy_with_shared_weights
from viewfill.nn.layers import DETAIL_GAIN, make_conv
from viewfill.nn.prexnet import PrexNet

_AUXILIARY_START = GUIDED_LAYOUT["occlusion"].start
_CANDIDATE_CHANNELS = 4 + _AUXILIARY_START  # the Prex-Net prediction comes first
_FILTERED_CHANNELS = slice(4, 4 + GUIDED_LAYOUT["flow_warps"].stop)  # detail and flow warps


class FusionNet(nn.Module):
    """Predicts one view as a residual [N, 1, 2h, 2w] over the base image; h and w are even.

    Args of `forward`:
        prediction: [N, 4, h, w]: (Prex-Net's view - base) × confidence, pixel-unshuffled.
        guidance: [N, 52, h, w]: the channels of `GUIDED_LAYOUT`.
    """

    sum_kernel: Tensor  # sums the candidate images, for each pixel of a 2×2 block

    def __init__(self, width: int, filter_count: int) -> None:
        super().__init__()
        coarse_width = width * 3 // 2
        auxiliary_channels = GUIDED_LAYOUT.channel_count - _AUXILIARY_START
        self.signed = make_conv(_CANDIDATE_CHANNELS, width, 1, bias=False)
        self.sizes = make_conv(_CANDIDATE_CHANNELS, width, 1, bias=False)
        self.hints = make_conv(auxiliary_channels, width, 1)
        self.level = make_conv(1, width, 1, bias=False)
        self.first, self.last = make_conv(width, width), make_conv(width, width)
        self.down = nn.Conv2d(width, coarse_width, 2, 2)
        self.middle = make_conv(coarse_width, coarse_width)
        self.up = make_conv(coarse_width, width, 1)
        self.weights = make_conv(width, _CANDIDATE_CHANNELS, 1)
        self.filters = make_conv(GUIDED_LAYOUT["flow_warps"].stop, filter_count, bias=False)
        self.gates = make_conv(width, filter_count, 1)
        self.hint_gates = make_conv(auxiliary_channels, filter_count, 1, bias=False)
        self.output = make_conv(filter_count, 4, 1, bias=False)
        for parameter in (*self.weights.parameters(), self.output.weight):
            nn.init.zeros_(parameter)  # the initial output is `prediction`
        sum_kernel = torch.eye(4).repeat(1, _CANDIDATE_CHANNELS // 4)[..., None, None]
        self.register_buffer("sum_kernel", sum_kernel, persistent=False)

    def forward(self, prediction: Tensor, guidance: Tensor) -> Tensor:
        candidates = torch.cat([prediction, guidance[:, :_AUXILIARY_START]], 1) * DETAIL_GAIN
        auxiliary, magnitudes = guidance[:, _AUXILIARY_START:], candidates.abs()
        # Normalize: the fusion weights depend on the candidates' pattern, hardly on their contrast.
        contrast = F.conv2d(magnitudes, self.sum_kernel.sum(0, keepdim=True) / _CANDIDATE_CHANNELS)
        contrast = F.avg_pool2d(contrast, 3, 1, 1, count_include_pad=False) + 0.04
        x = (self.signed(candidates) + self.sizes(magnitudes)) * contrast.reciprocal()
        x = F.relu(x + self.hints(auxiliary) + self.level(contrast.sqrt()))
        x = x + F.relu(self.first(x))
        coarse = F.relu(self.down(x))
        x = x + F.interpolate(self.up(coarse + F.relu(self.middle(coarse))), scale_factor=2)
        x = x + F.relu(self.last(x))

        blended = F.conv2d(self.weights(x) * candidates, self.sum_kernel)
        filtered = self.filters(candidates[:, _FILTERED_CHANNELS])
        residual = blended + self.output(filtered * (self.gates(x) + self.hint_gates(auxiliary)))
        return F.pixel_shuffle(prediction + residual / (4 * DETAIL_GAIN), 2)


class Guided(Network):
    """Both networks, trained jointly. `viewfill.pipelines.densify.guided` computes the warps.

    Args:
        groups, width: Of the Prex-Net. With the defaults, training can start from `prexnet`.
        chooser_width: Feature channels of the fusion network.
        filters: Number of gated linear filters of the warps, which sharpen and remove aliasing.
    """

    task, dataset_name = "densify", "guidance"

    def __init__(
        self, groups: int = 2, width: int = 80, chooser_width: int = 32, filters: int = 16
    ) -> None:
        super().__init__()
        if min(chooser_width, filters) < 1:
            raise ValueError("chooser_width and filters must be at least 1")
        options: dict[str, Any] = {"stem": "2d", "stem_widths": [128], "stride": 2, "gates": 256}
        self.prexnet = PrexNet(groups, width=width, up_width=width // 4, skip=True, **options)
        self.chooser = FusionNet(chooser_width, filters)

    def forward(
        self,
        corners: Tensor,
        view_indices: Tensor,
        confidence: Tensor,
        base: Tensor,
        guidance: Tensor,
        auxiliary_loss_mask: Tensor,
    ) -> Tensor:
        """Return [N, V + A, H, W]: V fused views, then Prex-Net's first A views times the mask.

        `corners` is [N, 4, H, W], `view_indices` [N, V] in 0..48, `confidence` and `base`
        [N, V, H, W], `guidance` [N, V, 52, H/2, W/2], and `auxiliary_loss_mask` [N, A, H, W].
        """
        views = self.prexnet(corners)
        prediction = (views[torch.arange(len(views))[:, None], view_indices] - base) * confidence
        prediction = F.pixel_unshuffle(prediction.flatten(0, 1)[:, None], 2)
        fused = base + self.chooser(prediction, guidance.flatten(0, 1)).reshape(base.shape)
        return torch.cat([fused, views[:, : auxiliary_loss_mask.shape[1]] * auxiliary_loss_mask], 1)

    def load_pretrained(self, source: Network) -> None:
        (self.prexnet if isinstance(source, PrexNet) else self).load_state_dict(source.state_dict())

    def get_training_module(self) -> Guided:
        folded = copy_with_shared_weights(self)
        folded.prexnet = self.prexnet.get_training_module()
        return folded

    def get_export_module(self) -> PrexNet:
        return self.prexnet

    def get_graphs(self) -> dict[str, Graph]:
        inputs = torch.zeros(1, 4, 8, 8), torch.zeros(1, GUIDED_LAYOUT.channel_count, 8, 8)
        return self.prexnet.get_graphs() | {"choose": Graph(self.chooser.forward, inputs)}

    def get_inference_spec(self) -> dict[str, Any]:
        return self.prexnet.get_inference_spec() | {"chooses": True}
