"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariance.

Its steps cost little beside a batch on a CPU, and regression onto a teacher needs far fewer of them.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from enface.training import team

_MOMENTUM, _MEMORY = 0.9, 0.98
_REFRESH_STEPS = 40  # At first; later the bases hardly move.
_MAX_SIDE = 1024  # A longer side is left unrotated; its eigenbasis would cost more than it saves.


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.0, relative: bool = False) -> None:
        """With `relative`, the learning rate is a share of each parameter's own size."""
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay, "relative": relative})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    if parameter.ndim > 1:
                        parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    gradient = parameter.grad.reshape(len(parameter), -1)
                    direction = _direction(gradient, self.state[parameter]).view(parameter.shape)
                    if group["relative"]:
                        direction *= (parameter.norm() / parameter.numel() ** 0.5).clamp(min=0.005)
                    parameter.sub_(direction, alpha=group["lr"])


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    """One step down `loss` at this learning rate, times a group's `pace`, touching only the optimizer's parameters."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    optimizer.zero_grad()
    loss.backward(inputs=parameters)
    team.average_gradients(parameters)
    for group in optimizer.param_groups:
        group["lr"] = rate * group.get("pace", 1)
    optimizer.step()


def ramp(progress: float, start: float = 0.0, end: float = 1.0) -> float:
    """A learning-rate factor for the stretch from `start` to `end`: a short warm-up, then a linear fall."""
    done = (progress - start) / (end - start)
    return max(0.01, min(done / 0.03, 1.0, (1 - done) / 0.8))


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    rotated_sides = [side for side in (0, 1) if min(gradient.shape) > 1 and gradient.shape[side] <= _MAX_SIDE]
    count = state["count"]
    for side in rotated_sides:
        if count < 10 or count % 2 == 0:
            rows = gradient.T if side else gradient
            covariance = state.setdefault(f"covariance{side}", rows.new_zeros(len(rows), len(rows)))
            covariance.addmm_(rows, rows.T, beta=_MEMORY, alpha=1 - _MEMORY)
        if count in (0, 3, 10, 20) or count % (_REFRESH_STEPS * min(1 + count // 1000, 5)) == 0:
            covariance = state[f"covariance{side}"]
            scaled = covariance / covariance.diagonal().mean().clamp(min=1e-30) + 1e-4 * torch.eye(len(covariance))
            # CUDA's single-precision solver may not converge on many equal eigenvalues.
            basis = torch.linalg.eigh(scaled.double() if scaled.is_cuda else scaled).eigenvectors.float()
            if count:
                change = state[f"basis{side}"].T @ basis
                state["mean"] = _rotate(state["mean"], change, side)
                state["square"] = _rotate(state["square"], change.square(), side)
            state[f"basis{side}"] = basis
    for side in rotated_sides:
        gradient = _rotate(gradient, state[f"basis{side}"], side)
    state["count"] = count = count + 1
    state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    state["square"].lerp_(gradient.square(), 1 - _MEMORY)
    direction = state["mean"] / (state["square"].sqrt() + 1e-12)
    for side in rotated_sides:
        direction = _rotate(direction, state[f"basis{side}"].T, side)
    return direction * ((1 - _MEMORY**count) ** 0.5 / (1 - _MOMENTUM**count))


def _rotate(matrix: Tensor, basis: Tensor, side: int) -> Tensor:
    return matrix @ basis if side else basis.T @ matrix
