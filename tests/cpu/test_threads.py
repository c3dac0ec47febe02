from itertools import count
from types import SimpleNamespace

import pytest
import torch

from pillars import Detector
from pillars.cpu import threads
from tests.helpers import fitted_network


@pytest.fixture
def machine(monkeypatch):
    """Four cores, of which other programs keep `taken` busy, while a second passes at each look."""
    state = SimpleNamespace(taken=0.0, time=-1e6, busy=0.0, waiting=0.0)
    looks = count(-(10**6))

    def usage():
        state.time += 1
        state.busy += state.taken
        return threads._Usage(state.time, 4, state.busy)

    def waits():
        look = next(looks)
        return look, look * state.waiting

    monkeypatch.setattr(threads, "_usage", usage)
    monkeypatch.setattr(threads, "_waits", waits)
    yield state
    torch.set_num_threads(1)


@pytest.mark.parametrize(("taken", "used"), [(0.2, 3), (1.0, 3), (1.7, 2), (4.0, 1), (-1.0, 3)])
def test_threads_keep_to_the_free_cores_and_come_back(machine, taken, used):
    torch.set_num_threads(3)
    cores, machine.taken = threads.FreeCores(), taken
    with cores.limiting_threads():
        assert torch.get_num_threads() == used
    machine.taken = 0
    with cores.limiting_threads():
        assert torch.get_num_threads() == 3


def test_a_busy_machine_gives_the_same_boxes(machine):
    network, (cloud, _) = fitted_network()
    torch.set_num_threads(2)
    detector, seen = Detector(network), []
    network.encoder.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    quiet, machine.taken = detector(cloud), 3
    busy = detector(cloud)
    assert seen[0] == 2 and seen[-1] == 1 and len(quiet)
    assert busy.boxes == pytest.approx(quiet.boxes, abs=1e-5)


def test_the_systems_own_figures_are_read():
    assert 1 <= threads.FreeCores().count() == threads._usage().cores
    assert 0 <= threads._waits()[1] <= threads._waits()[1]


@pytest.mark.parametrize(("waiting", "used"), [(0.05, 3), (0.5, 2)])
def test_waiting_for_a_core_frees_one_before_the_cores_look_busy(machine, waiting, used):
    torch.set_num_threads(3)
    machine.waiting = waiting
    with threads.FreeCores().limiting_threads():
        assert torch.get_num_threads() == used


def test_a_neighbour_that_starts_during_a_call_is_noticed(machine):
    torch.set_num_threads(3)
    with threads.FreeCores().limiting_threads():
        machine.taken = 2
        threads.keep_to_free_cores()
        assert torch.get_num_threads() == 2
    threads.keep_to_free_cores()
    assert torch.get_num_threads() == 3
