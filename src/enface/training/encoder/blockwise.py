"""Teaching each of the student's blocks alone, from the teacher's input to that block."""

import re
from collections import deque
from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor, nn

from enface.training import team
from enface.training.device import fast_precision
from enface.training.distillation import Sensitivity, recording
from enface.training.optimizer import Soap, descend

_BLOCK_NAMES = re.compile(r"stem|stages\.\d+\.(downsample|blocks\.\d+)|head")
_KEPT_VALUES = 2**23  # Of each block's recent inputs.
_DRILLS, _DRILL_PLACES = 14, 2000


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """In running order, for timm's staged networks; few or none for others."""
    return [
        module
        for name, module in network.named_modules()
        if _BLOCK_NAMES.fullmatch(name) and any(True for _ in module.parameters())
    ]


def lines_up(student: nn.Module, teacher: nn.Module, example: Tensor) -> bool:
    """Whether each of the student's blocks gives a map like its teacher's, or one with more channels."""
    ours, theirs = ([output.shape for _, output in _calls(network, example)] for network in (student, teacher))
    return len(ours) == len(theirs) > 1 and all(
        our[1] >= their[1] and our[2:] == their[2:] for our, their in zip(ours, theirs, strict=True)
    )


def _calls(network: nn.Module, prepared: Tensor) -> list[tuple[Tensor, Tensor]]:
    with torch.no_grad(), recording(blocks_of(network)) as calls:
        network(prepared)
    return calls


class BlockwiseTutor:
    """A few blocks make most of the error, so after each batch they are drilled on what the teacher did lately."""

    def __init__(self, student: nn.Module, teacher: nn.Module, examples: Sequence[Tensor]) -> None:
        self.teacher, self.teacher_blocks, self.student_blocks = (
            teacher,
            blocks_of(teacher),
            blocks_of(student),
        )
        self.sensitivity = Sensitivity(teacher, self.teacher_blocks, examples)
        self._widths = [given.shape[1] for given, _ in _calls(student, examples[0])]
        self.optimizer = Soap(student.parameters(), relative=True)
        self._recent: list[deque[tuple[Tensor, Tensor]]] = [deque() for _ in self.student_blocks]

    def step(self, prepared: Tensor, rate: float, random: Generator) -> float:
        """Learn from a batch of the teacher's inputs; returns the error on it before learning."""
        with fast_precision():
            calls = _calls(self.teacher, prepared)
        errors = torch.stack([self._error(block, *call) for block, call in enumerate(calls)])
        descend(self.optimizer, errors.sum(), rate)
        for recent, (given, wanted) in zip(self._recent, calls, strict=True):
            recent.extend(zip(given, wanted, strict=True))
            while len(recent) > max(_KEPT_VALUES // given[0].numel(), 1):
                recent.popleft()
        needs = errors.detach().double().numpy(force=True) ** 1.5 + 1e-30
        # A team must drill the same blocks, or its gradients would not line up.
        drills = random.choice(len(needs), _DRILLS, p=needs / needs.sum()) * (team.rank() == 0)
        for block in map(int, team.largest(drills.tolist())):
            recent = self._recent[block]
            rows = random.integers(
                len(recent), size=max(4, min(_DRILL_PLACES // recent[0][0][0].numel(), len(recent) // 4))
            )
            given, wanted = (_stacked(values) for values in zip(*(recent[row] for row in rows), strict=True))
            descend(self.optimizer, self._error(block, given, wanted), rate)
        return errors.sum().item()

    def _error(self, block: int, given: Tensor, wanted: Tensor) -> Tensor:
        if spare := self._widths[block] - given.shape[1]:
            given = nn.functional.pad(given.movedim(1, -1), (0, spare)).movedim(-1, 1)
        with fast_precision():
            output = self.student_blocks[block](given)
        return self.sensitivity.of(block, output, wanted)


def _stacked(maps: tuple[Tensor, ...]) -> Tensor:
    return torch.stack([values.movedim(0, -1) for values in maps]).movedim(-1, 1)
