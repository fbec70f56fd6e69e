"""`Soap` against a NumPy reference that rotates flat vectors by explicit Kronecker products."""

import math
from functools import reduce

import numpy as np
import pytest
import torch

from viewfill.training import soap
from viewfill.training.soap import Soap

LEARNING_RATE, BETA1, BETA2 = 0.01, 0.95, 0.99


def run_reference_soap(weight, gradients, weight_decay, period):
    """Return `weight` after a step for each gradient. Every axis has its own eigenbasis."""
    bases = [np.eye(size) for size in weight.shape]
    covariances = [np.zeros((size, size)) for size in weight.shape]
    exp_avg, exp_avg_sq = np.zeros(weight.size), np.zeros(weight.size)
    early_steps = [2**power for power in range(1, 10) if 2**power < period]
    for step, gradient in enumerate(gradients, 1):
        rotation = reduce(np.kron, bases)
        rotated = rotation.T @ gradient.ravel()
        exp_avg = BETA1 * exp_avg + (1 - BETA1) * rotated
        exp_avg_sq = BETA2 * exp_avg_sq + (1 - BETA2) * rotated**2
        update = exp_avg / (1 - BETA1**step) / np.sqrt(exp_avg_sq / (1 - BETA2**step))
        update = (rotation @ update).reshape(weight.shape)
        weight = weight - LEARNING_RATE * (update + weight_decay * weight)

        for axis in range(weight.ndim):
            if step < period or step % math.ceil(period / 10) == 0:
                other_axes = [other for other in range(weight.ndim) if other != axis]
                outer_product = np.tensordot(gradient, gradient, (other_axes, other_axes))
                covariances[axis] = 0.98 * covariances[axis] + outer_product
            if step in early_steps or step % period == 0:
                order = np.argsort(-np.diag(bases[axis].T @ covariances[axis] @ bases[axis]))
                bases[axis] = np.linalg.qr(covariances[axis] @ bases[axis][:, order]).Q
        change_of_basis = reduce(np.kron, bases).T @ rotation
        exp_avg, exp_avg_sq = change_of_basis @ exp_avg, change_of_basis**2 @ exp_avg_sq
    return weight


def make_problem(shape, step_count=45):
    """Return a weight, and gradients that are correlated along the first and the last axis."""
    rng = np.random.default_rng(0)
    gradients = rng.normal(size=(step_count, *shape)).cumsum(1).cumsum(-1)
    return rng.normal(size=shape), gradients


def run_optimizer(optimizer_class, weight, gradients, **options):
    parameter = torch.tensor(weight, dtype=torch.float32)
    optimizer = optimizer_class([parameter], LEARNING_RATE, (BETA1, BETA2), **options)
    for gradient in gradients:
        parameter.grad = torch.tensor(gradient, dtype=torch.float32)
        optimizer.step()
    return parameter.numpy()


@pytest.mark.parametrize("period", [1, 5, 20])
@pytest.mark.parametrize(
    ("shape", "merged_shape"),
    [((4, 4), (4, 4)), ((6, 2, 1, 3), (6, 6)), ((3, 4, 2, 2), (3, 4, 4))],
    ids=["linear", "merged convolution", "factored convolution"],
)
def test_soap_weight_matches_reference(monkeypatch, shape, merged_shape, period):
    monkeypatch.setattr(soap, "_MAX_MERGED_SIZE", 8)  # keeps the Kronecker products small
    weight, gradients = make_problem(merged_shape)
    expected = run_reference_soap(weight, gradients, 0.1, period)
    options = {"weight_decay": 0.1, "precondition_frequency": period}
    actual = run_optimizer(Soap, weight.reshape(shape), gradients.reshape(-1, *shape), **options)
    np.testing.assert_allclose(actual, expected.reshape(shape), atol=2e-4)


def test_soap_bias_matches_adam_without_weight_decay():
    weight, gradients = make_problem((5,))
    expected = run_optimizer(torch.optim.Adam, weight, gradients)
    actual = run_optimizer(Soap, weight, gradients, weight_decay=0.1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
