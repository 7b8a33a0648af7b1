"""A module's weights as one vector, which is the shape that the inner loop adapts."""

import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector


class FlatWeights:
    """Runs a shared module with the weights called `names` taken from a vector. Any thread may use it.

    Each call runs within `around_calls()`, which is entered while no other call is running.
    """

    def __init__(
        self,
        module: nn.Module,
        names: Iterable[str],
        around_calls: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._module, self._around_calls = module, around_calls
        self._shapes = {name: module.get_parameter(name).shape for name in names}
        # `functional_call` swaps tensors on the shared module, so two threads could mix two tasks' weights.
        self._lock = threading.Lock()

    def vector(self) -> Tensor:
        """The module's current weights. Gradients flow back to them."""
        with self._lock:
            return parameters_to_vector(self._module.get_parameter(name) for name in self._shapes)

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of the vector, by weight name."""
        pieces = vector.split([shape.numel() for shape in self._shapes.values()])
        return {name: piece.view(shape) for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)}

    def call(self, vector: Tensor | None, /, *args: Any, **kwargs: Any) -> Any:
        """The module's output with the weights in `vector`, or with its current ones if that is None."""
        weights = {} if vector is None else self.split(vector)
        with self._lock, self._around_calls():
            return functional_call(self._module, weights, args, kwargs)
