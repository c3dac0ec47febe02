"""Muon (Jordan et al. 2024): momentum whose singular values are all set to about 1.

torch's own takes only matrices, and works in bf16, which many CPUs can only emulate.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, optim

_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 5
_ADAM_STEP = 0.2  # the usual root mean square of Adam's steps, so that one rate serves both


class Muon(optim.AdamW):
    """For convolutions. The other parameters take AdamW's step, with the same settings."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim > 2 and weight.grad is not None:
                    self._step_convolution(weight, group)
                    weight.grad = None  # and so AdamW passes it by
        super().step()
        return loss

    @torch.no_grad()
    def _step_convolution(self, weight: Any, group: dict[str, Any]) -> None:
        state, momentum = self.state[weight], group["betas"][0]
        if not state:  # AdamW needs a step in every state that it loads
            state.update(step=torch.tensor(0.0), exp_avg=torch.zeros_like(weight))
        ahead = weight.grad.lerp(state["exp_avg"].lerp_(weight.grad, 1 - momentum), momentum)
        direction = orthogonalised(ahead.flatten(1))
        size = group["lr"] * _ADAM_STEP * max(direction.shape) ** 0.5
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(direction.reshape(weight.shape), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with values from about 0.7 to 1.2, by Newton and Schulz."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix, (a, b, c) = matrix / (matrix.norm() + 1e-7), _POLYNOMIAL
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
