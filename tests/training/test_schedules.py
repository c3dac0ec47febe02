import pytest
import torch

from pillars.training.schedules import OneCycle, StepDecay


def rates(schedule, steps):
    optimiser, scheduler = schedule([torch.nn.Parameter(torch.zeros(1))], steps)
    seen = []
    for _ in range(steps):
        seen.append(optimiser.param_groups[0]["lr"])
        optimiser.step(), scheduler.step()
    return seen


def test_one_cycle():
    seen = rates(OneCycle(3e-3), 100)
    assert [seen[0], seen[39], seen[-1]] == pytest.approx([3e-4, 3e-3, 3e-8])
    assert all(min(rates(OneCycle(1, rise=0.5), steps)) > 0 for steps in (1, 2, 3))


def test_the_papers_decay_every_fifteen_of_160_epochs():
    seen = rates(StepDecay(2e-4, 0.8, every=0.09375), 160)
    assert seen == pytest.approx([2e-4 * 0.8 ** (epoch // 15) for epoch in range(160)])
