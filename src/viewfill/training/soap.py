"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariance.

Neighboring pixels and views are highly correlated, which makes the gradients ill-conditioned.
A parameter's state, as checkpoints store it, is `step`; `mean` and `square`, Adam's `exp_avg` and
`exp_avg_sq` in the eigenbasis; and for axis N the covariance `scatterN` and its `basisN`.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MAX_MERGED_SIZE = 512  # input channels × kernel taps up to this size share one basis
_COVARIANCE_UPDATE_COUNT = 10  # between two updates of the bases
_COVARIANCE_DECAY = 0.98

type State = dict[str, Tensor]


def _merge_dimensions(tensor: Tensor) -> Tensor:
    """Reshape a weight to [outputs, inputs, taps], or [outputs, inputs × taps] if that is small."""
    if tensor.ndim == 1:
        return tensor
    if tensor.numel() <= _MAX_MERGED_SIZE * len(tensor):
        return tensor.flatten(1)
    return tensor.reshape(*tensor.shape[:2], -1)


def _project_onto_bases(tensor: Tensor, bases: Iterable[Tensor]) -> Tensor:
    for basis in bases:  # each product moves the first axis to the end
        tensor = (tensor.flatten(1).T @ basis).unflatten(0, tensor.shape[1:])
    return tensor


def _create_state(gradient: Tensor) -> State:
    state = {"mean": torch.zeros_like(gradient), "square": torch.zeros_like(gradient)}
    for axis, size in enumerate(gradient.shape if gradient.ndim > 1 else ()):
        state[f"basis{axis}"] = torch.eye(size, device=gradient.device)
        state[f"scatter{axis}"] = torch.zeros_like(state[f"basis{axis}"])
    return state | {"step": torch.zeros(())}


def _get_bases(state: State) -> list[Tensor]:
    return [state[key] for key in ("basis0", "basis1", "basis2") if key in state]


def _apply_power_iteration(basis: Tensor, covariance: Tensor) -> Tensor:
    """Return `basis` after one iteration, sorted by descending eigenvalue, not orthonormalized."""
    product = covariance @ basis
    eigenvalues = (basis * product).sum(0)
    product = product / (eigenvalues.max() + 1e-30) + 1e-7 * basis  # preserves the null space
    return product[:, eigenvalues.argsort(descending=True, stable=True)]


def _orthonormalize_matrices(matrices: list[Tensor]) -> list[Tensor]:
    """Return each Q factor. Small QRs are slow on a GPU, so all move to the CPU in one transfer."""
    sizes = [matrix.numel() for matrix in matrices]
    buffer = torch.cat([matrix.flatten() for matrix in matrices]).cpu()
    for chunk, matrix in zip(buffer.split(sizes), matrices, strict=True):
        chunk.copy_(torch.linalg.qr(chunk.view_as(matrix)).Q.flatten())
    chunks = buffer.to(matrices[0].device).split(sizes)
    return [chunk.view_as(matrix).clone() for chunk, matrix in zip(chunks, matrices, strict=True)]


def _update_bases(states: list[State]) -> None:
    """Move every basis toward the eigenvectors, and transform the moments to the new basis."""
    iterates = [
        _apply_power_iteration(basis, state[f"scatter{axis}"])
        for state in states
        for axis, basis in enumerate(_get_bases(state))
    ]
    new_bases = iter(_orthonormalize_matrices(iterates) if iterates else [])
    for state in states:
        rotations = []
        for axis, old_basis in enumerate(_get_bases(state)):
            state[f"basis{axis}"] = next(new_bases)
            rotations.append(old_basis.T @ state[f"basis{axis}"])
        state["mean"] = _project_onto_bases(state["mean"], rotations)
        state["square"] = _project_onto_bases(state["square"], map(torch.square, rotations))


def _compute_updates(
    states: list[State], gradients: list[Tensor], beta1: float, beta2: float
) -> list[Tensor]:
    """Advance Adam in each eigenbasis. A `_foreach` call is one kernel for the whole list."""
    bases = list(map(_get_bases, states))
    projected = list(map(_project_onto_bases, gradients, bases, strict=True))
    exp_avgs, exp_avg_sqs = ([state[key] for state in states] for key in ("mean", "square"))
    torch._foreach_lerp_(exp_avgs, projected, 1 - beta1)
    torch._foreach_lerp_(exp_avg_sqs, torch._foreach_mul(projected, projected), 1 - beta2)
    denominators = torch._foreach_sqrt(exp_avg_sqs)
    torch._foreach_add_(denominators, 1e-12)
    updates = torch._foreach_div(exp_avgs, denominators)
    steps = [int(state["step"]) for state in states]
    torch._foreach_mul_(updates, [(1 - beta2**n) ** 0.5 / (1 - beta1**n) for n in steps])
    inverse_bases = ([basis.T for basis in axis_bases] for axis_bases in bases)
    return list(map(_project_onto_bases, updates, inverse_bases, strict=True))


class Soap(torch.optim.Optimizer):
    """Updates the bases every `precondition_frequency` steps. 1-D parameters get plain Adam."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.95, 0.99),
        weight_decay: float = 0.0,
        precondition_frequency: int = 20,
    ) -> None:
        super().__init__(parameters, {"lr": lr, "betas": betas, "weight_decay": weight_decay})
        self.precondition_frequency = precondition_frequency

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [p for p in group["params"] if p.grad is not None]
            gradients = [_merge_dimensions(p.grad).contiguous() for p in parameters]
            states = [self.state[parameter] for parameter in parameters]
            for state, gradient in zip(states, gradients, strict=True):
                if not state:
                    state.update(_create_state(gradient))
                state["step"] += 1
            updates = _compute_updates(states, gradients, *group["betas"])
            updates = [update.view_as(p) for update, p in zip(updates, parameters, strict=True)]
            if weights := [p for p in parameters if p.ndim > 1]:
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(parameters, updates, alpha=group["lr"])
            self._update_preconditioners(states, gradients)

    def _update_preconditioners(self, states: list[State], gradients: list[Tensor]) -> None:
        """Update covariances and bases when due. The first period updates bases at 2, 4, 8..."""
        period, due_states = self.precondition_frequency, []
        for state, gradient in zip(states, gradients, strict=True):
            step = int(state["step"])
            if step < period or step % -(-period // _COVARIANCE_UPDATE_COUNT) == 0:
                for axis in range(len(_get_bases(state))):
                    rows = gradient.movedim(axis, 0).flatten(1)
                    state[f"scatter{axis}"].addmm_(rows, rows.T, beta=_COVARIANCE_DECAY)
            if (step > 1 and step.bit_count() == 1) if step < period else step % period == 0:
                due_states.append(state)
        _update_bases(due_states)
