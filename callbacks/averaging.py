from typing import Any

from pytorch_lightning.callbacks import WeightAveraging
from torch import Tensor

from pillars.errors import InputError


class MovingAverage(WeightAveraging):
    """An exponential moving average of the weights, which is what validates and predicts.

    The decay rises to `decay` as the run goes on. Held there from the start, the average of a
    short run would still be mostly its random beginning.
    """

    def __init__(self, decay: float = 0.999) -> None:
        if not 0 <= decay < 1:
            raise InputError(f"callbacks.averaging.decay must be from 0 to below 1, not {decay}.")

        def blend(average: Tensor, current: Tensor, count: Any) -> Tensor:
            share = (9 / (10 + count)).clamp(min=1 - decay)
            return average + (current - average) * share

        super().__init__(avg_fn=blend)
