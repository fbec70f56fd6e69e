"""The adaptive feature fusion block. Equation numbers are those of the AFBNet paper."""

from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.layers import PReLU, make_conv

ScaleFactors = tuple[float, float]


class DynamicConv(nn.Module):
    """DC (Eq. 5): a 3×3 kernel that is a per-image weighted sum of `kernel_count` static ones."""

    def __init__(self, channels: int, kernel_count: int, scale_aware: bool, bias: bool) -> None:
        super().__init__()
        self.scale_aware = scale_aware
        kernels = [make_conv(channels, channels).weight.detach() for _ in range(kernel_count)]
        self.weight = nn.Parameter(torch.cat(kernels) * kernel_count**0.5)
        self.bias = nn.Parameter(torch.zeros(channels)) if bias else None
        hidden_channels = max(4, channels // 2)
        linear_in = nn.Linear(channels + 2 * scale_aware, hidden_channels)
        linear_out = nn.Linear(hidden_channels, kernel_count)
        self.choose = nn.Sequential(linear_in, nn.ReLU(), linear_out)
        if scale_aware:
            _initialize_routing_by_scale(linear_in, linear_out)

    def compute_routing_weights(self, x: Tensor, scale: ScaleFactors | None) -> Tensor:
        """Return softmax weights [N, kernel_count] from the global average of `x` (Fig. 3)."""
        pooled = x.mean((2, 3))
        if self.scale_aware:
            if scale is None:
                raise ValueError("a scale-aware block requires scale=(vertical, horizontal)")
            pooled = torch.cat([pooled, *(torch.full_like(pooled[:, :1], s) for s in scale)], 1)
        return self.choose(pooled).softmax(1)

    def forward(self, x: Tensor, routing_weights: Tensor) -> Tensor:
        (batch_size, kernel_count), channels = map(int, routing_weights.shape), int(x.shape[1])
        if batch_size > 1 and not x.is_cpu:  # one call with all kernels beats one call per image
            outputs = F.conv2d(x, self.weight, padding=1).chunk(kernel_count, 1)
            weights = routing_weights.to(x.dtype)[..., None, None].split(1, 1)
            bias = 0 if self.bias is None else self.bias[:, None, None]
            return cast(Tensor, sum(map(torch.mul, outputs, weights, strict=True), bias))
        kernels = routing_weights @ self.weight.reshape(kernel_count, -1)
        kernels = kernels.reshape(-1, channels, 3, 3)
        if batch_size == 1:
            return F.conv2d(x, kernels, self.bias, padding=1)
        pairs = zip(x.split(1), kernels.split(channels), strict=True)
        return torch.cat([F.conv2d(image, kernel, self.bias, padding=1) for image, kernel in pairs])


@torch.no_grad()
def _initialize_routing_by_scale(linear_in: nn.Linear, linear_out: nn.Linear) -> None:
    """Favor kernel k at scale k + 2, since uniform routing stays nearly uniform in training.

    One hidden unit adds -(scale - k - 2)² to logit k, up to a term that is the same for all k.
    """
    scales = torch.arange(len(linear_out.bias)) + 2.0
    linear_in.weight[0], linear_in.bias[0], linear_in.weight[0, -2:] = 0, 0, 0.5
    linear_out.weight[:, 0] = 2 * (scales - scales.mean())
    linear_out.bias[:] = scales.mean() ** 2 - scales**2


class AttentionBranch(nn.Module):
    """AB (Eq. 6). Its channel-spatial attention is a 1×1 convolution and a sigmoid."""

    def __init__(self, channels: int, bias: bool) -> None:
        super().__init__()
        conv = partial(make_conv, channels, channels, bias=bias)
        self.features = nn.Sequential(conv(3), PReLU(), conv(1))
        self.attention = nn.Sequential(conv(1, bias=True), nn.Sigmoid())
        self.fuse = conv(3)

    def forward(self, x: Tensor) -> Tensor:
        return self.fuse(self.features(x) * self.attention(x))


def _build_gate_module(channels: int) -> nn.Sequential:
    """GM (Eq. 7): masks [N, 2, H, W] in 0..1 for the outputs of DC and AB."""
    width = max(4, channels // 4)
    return nn.Sequential(make_conv(channels, width), nn.ReLU(), make_conv(width, 2), nn.Sigmoid())


class AFB(nn.Module):
    """[N, channels, H, W] to the same shape, for use in any network.

    Args:
        channels: Channels of the input, the output and both branches.
        scale_aware: The routing of DC also takes the (vertical, horizontal) scale.
        dynamic: If false, DC is a plain 3×3 convolution.
        attention: If false, AB is a plain 3×3 convolution.
        gate: If false, the two branches are summed without masks.
        kernels: Number of static kernels of DC.
        bias: If false, only the gates have biases, so zero maps to zero.
    """

    def __init__(
        self,
        channels: int,
        *,
        scale_aware: bool = False,
        dynamic: bool = True,
        attention: bool = True,
        gate: bool = True,
        kernels: int = 3,
        bias: bool = True,
    ) -> None:
        super().__init__()
        conv = partial(make_conv, channels, channels, bias=bias)
        self.enter: nn.Module = conv(1)
        self.dc = DynamicConv(channels, kernels, scale_aware, bias) if dynamic else conv(3)
        self.ab = AttentionBranch(channels, bias) if attention else conv(3)
        self.gm = _build_gate_module(channels) if gate else None
        self.leave = nn.Sequential(PReLU(), conv(1))

    def compute_routing_weights(self, x: Tensor, scale: ScaleFactors | None = None) -> Tensor:
        """Return the weights [N, kernels] that `forward` uses for `x`, so tiles can share them."""
        assert isinstance(self.dc, DynamicConv)
        return self.dc.compute_routing_weights(self.enter(x.mean((2, 3), keepdim=True)), scale)

    @torch.no_grad()
    def fuse_input_conv(self) -> None:
        """For inference: fold the bias-free 1×1 convolution `enter` into the layers that follow it.

        Their parameters are replaced, not modified, so a trace records the products.
        """
        layers: dict[str, Any] = dict(self.named_modules())
        matrix, self.enter = layers["enter"].weight.flatten(1), nn.Identity()
        channels = layers["enter"].in_channels
        for name in "dc", "dc.choose.0", "ab", "ab.features.0", "ab.attention.0", "gm.0":
            if (weight := getattr(layers.get(name), "weight", None)) is not None:
                if weight.ndim == 2:  # the routing layer, whose last inputs may be the scale
                    for_features, *for_scale = weight.split(channels, 1)
                    fused = torch.cat([for_features @ matrix, *for_scale], 1)
                else:
                    fused = (weight.transpose(1, 3) @ matrix).transpose(1, 3)
                del layers[name].weight
                layers[name].weight = fused.contiguous()

    def forward(
        self, x: Tensor, scale: ScaleFactors | None = None, routing_weights: Tensor | None = None
    ) -> Tensor:
        features = self.enter(x)
        if routing_weights is None and isinstance(self.dc, DynamicConv):
            routing_weights = self.compute_routing_weights(x, scale)
        dc = self.dc(features) if routing_weights is None else self.dc(features, routing_weights)
        ab = self.ab(features)
        if self.gm:
            masks = self.gm(features)  # Eq. 2
            dc, ab = masks[:, :1] * dc, masks[:, 1:] * ab
        return self.leave(dc + ab) + x  # Eq. 3–4
