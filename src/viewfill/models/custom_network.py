"""A user's torch module as a `Network`, for training and export."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import isqrt
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from viewfill.core.errors import InputError
from viewfill.models.failures import check_module_output, wrap_model_errors
from viewfill.models.imports import format_exception, list_required_parameters, unwrap_module
from viewfill.models.registry import get_custom_graph_name
from viewfill.nn.base import Graph, Network, resolve_scale, use_evaluation_mode

_PROBE_SIZE = 64, 96  # px; multiples of the usual strides
_ALL_VIEWS_GRID = 5, 5
_DEFAULT_SCALES = 2, 3, 4


class ModuleInterface(NamedTuple):
    """What a module declares of its calling convention. See `CustomSession`."""

    keywords: Sequence[str]
    scales: Sequence[int]
    channel_counts: Sequence[int]
    takes_all_views: bool


def inspect_module(module: nn.Module) -> ModuleInterface:
    module = unwrap_module(module)
    optional = list(inspect.signature(module.forward).parameters)[1:]
    scales = getattr(module, "scales", ()) if "scale" in optional else ()
    required = list_required_parameters(module.forward)[1:]
    channel_counts = [3, 1]
    if isinstance(module, Network) and module.task == "upscale":
        spec = module.get_inference_spec()
        channel_counts = [spec["colours"] + spec.get("clues", 0)]
    return ModuleInterface(
        optional if len(scales) or "positions" in required else required,
        sorted(scales),
        channel_counts,
        getattr(module, "takes_all_views", False),
    )


def get_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The parameters and then the buffers, including those that `state_dict` omits."""
    return dict([*module.named_parameters(), *module.named_buffers()])


@contextmanager
def borrow_module(module: nn.Module) -> Iterator[None]:
    """Move `module` to the CPU in float32, then restore its devices, dtypes and training flags."""
    formats = {key: (x.device, x.dtype) for key, x in get_tensors(module).items()}
    with use_evaluation_mode(module):
        module.to("cpu", torch.float32)
        try:
            yield
        finally:
            for key, tensor in get_tensors(module).items():
                if key in formats:  # a module may register a buffer when it is called
                    tensor.data = tensor.data.to(*formats[key])


class CustomNetwork(Network):
    """Wraps a float32 module on the CPU, whose task is found by running it on each kind of input.

    The `state_dict` is that of the module.
    """

    def __init__(self, module: nn.Module, name: str) -> None:
        super().__init__()
        if any(map(nn.parameter.is_lazy, module.parameters())):  # a probe would fix their shapes
            raise InputError(f"'{name}' has uninitialized parameters; call it once on an input")
        self.module, self.name, self.interface = module, name, inspect_module(module)
        self.takes_scale = "scale" in self.interface.keywords
        self.scales = list(self.interface.scales or _DEFAULT_SCALES) if self.takes_scale else []
        grid = _ALL_VIEWS_GRID if self.interface.takes_all_views else ()
        shapes = [(1, *grid, count, *_PROBE_SIZE) for count in self.interface.channel_counts]
        shapes += [] if grid or self.takes_scale else [(1, 4, *_PROBE_SIZE)]
        outcomes = []
        for shape in shapes:
            self.input_shape = shape
            try:
                with use_evaluation_mode(module), torch.no_grad():
                    output = self._call_module(max(self.scales, default=0), torch.zeros(shape))
            except Exception as error:
                outcomes.append((1, f"on {list(shape)} it raised {format_exception(error)}"))
                continue
            check_module_output(name, output)
            self.output_shape = tuple(output.shape)
            if self._infer_task():
                return
            outcomes.append((0, f"it maps {list(shape)} to {list(self.output_shape)}"))
        outcome = min(outcomes[-1:] + outcomes, key=lambda outcome: outcome[0])[1]
        raise InputError(
            f"'{name}' is neither a densifier, [N, 4, H, W] to [N, 49, H, W], nor an upscaler, "
            f"[N, 3 or 1, H, W] to a multiple of that size: {outcome}"
        )

    def _infer_task(self) -> bool:
        """Set the task, if the input and output shapes fit one."""
        inputs, outputs = self.input_shape, self.output_shape
        if len(outputs) != len(inputs):
            return False
        if inputs[1:-2] == (4,):
            self.task, self.dataset_name = "densify", "views"
            is_grid = isqrt(outputs[1]) ** 2 == outputs[1] > 4
            return is_grid and outputs == (1, outputs[1], *_PROBE_SIZE)
        self.task = "upscale"
        self.dataset_name = "light field pairs" if self.interface.takes_all_views else "images"
        scale = max(self.scales, default=max(2, outputs[-1] // inputs[-1]))
        channels = 3 if inputs[-3] == 3 else 1
        if outputs != (*inputs[:-3], channels, *(scale * size for size in _PROBE_SIZE)):
            return False
        self.scales = self.scales or [scale]
        return True

    def _call_module(self, scale: int, x: Tensor) -> Tensor:
        return self.module(x, scale=scale) if self.takes_scale else self.module(x)

    def forward(self, x: Tensor, scale: Tensor | None = None) -> Tensor:
        """The prediction as [N, planes, H, W]. Without gradients, it is in evaluation mode."""
        if self.module.training != (is_training := torch.is_grad_enabled()):
            self.module.train(is_training)
        factor = resolve_scale(scale, self.scales) if self.takes_scale else 0
        with wrap_model_errors(self.name, x.shape, "a batch"):
            output = self._call_module(factor, x)
        check_module_output(self.name, output)
        return output.flatten(1, -3)

    def state_dict(self, *args: Any, **options: Any) -> Any:
        return self.module.state_dict(*args, **options)

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **options: Any) -> Any:
        """Check the shapes first, since PyTorch copies the matching weights before it raises."""
        shapes = [{k: x.shape for k, x in d.items()} for d in (state_dict, self.state_dict())]
        if shapes[0] != shapes[1]:
            raise RuntimeError(f"the weights do not match those of '{self.name}'")
        return self.module.load_state_dict(state_dict, *args, **options)

    def get_weight_module(self) -> nn.Module:
        return self.module

    def get_graphs(self) -> dict[str, Graph]:
        inputs = (torch.zeros(self.input_shape),)
        axes = ((0, 1), (0, 2)) if self.interface.takes_all_views else ()
        return {
            get_custom_graph_name(scale): Graph(partial(self._call_module, scale), inputs, axes)
            for scale in self.scales or [0]
        }

    def get_inference_spec(self) -> dict[str, Any]:
        spec = {"overlap": 0, "values_per_pixel": 1}  # unused, since it is not tiled
        if self.task == "densify":
            return spec
        return spec | {"scales": self.scales, "colours": self.output_shape[-3]}
