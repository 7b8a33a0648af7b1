"""Runs the stages of a training run: seeding, Adam, progress, validation, checkpoints and resume."""

import copy
import hashlib
import json
import math
import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from memiml_core.backbones.lora import LoraLinear
from memiml_core.method.keys import KeyNetwork
from memiml_core.models import Network, parts_of
from memiml_core.runtime.bundle import Bundle, trained_weights
from memiml_core.runtime.tensor_files import serialise
from memiml_core.types.errors import InvalidInputError
from memiml_training.engine import ranks
from memiml_training.engine.progress import console, track
from memiml_training.engine.recipe import Schedule

Figures = dict[str, float]
Precision = Literal["auto", "fp32", "bf16"]


class Run:
    """One training run, whose checkpoints and caches lie in `folder`.

    A stage's checkpoint is named by a hash of all that led to it. Running again resumes it, and editing
    a recipe repeats only the stages from the first one that the edit touches.
    """

    def __init__(self, folder: Path, seed: int, device: torch.device, precision: Precision = "auto") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.seed, self.device = folder, seed, device
        self.bfloat16 = precision == "bf16" or (precision == "auto" and _has_fast_bfloat16(device))
        self.history: dict[str, list[Figures]] = {}
        self._lineage = ""

    def depends_on(self, *settings: object) -> None:
        """Declares settings or data on which every later stage and cache depends."""
        self._lineage = _digest(self._lineage, *settings)

    def settle(self, module: nn.Module, dtype: torch.dtype) -> None:
        """Rounds a finished network's weights as its bundle will, and makes later work depend on them alone.

        Recipes that take their key network from that bundle then share its cached activations.
        """
        weights = trained_weights(module)
        for weight in weights.values():
            weight.data.copy_(weight.to(dtype))
        self._lineage = hashlib.sha256(serialise(weights)).hexdigest()[:12]

    def fork(self, seed: int | None = None) -> "Run":
        """A run that goes on from here by itself."""
        fork = copy.copy(self)
        fork.history, fork.seed = {}, self.seed if seed is None else seed
        return fork

    def place(self, module: nn.Module) -> None:
        """Moves a model to the device, with its frozen backbone layers in the working precision."""
        module.to(self.device)
        for layer in module.modules():
            if isinstance(layer, LoraLinear):
                layer.base.to(torch.bfloat16 if self.bfloat16 else torch.float32)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            yield

    def cache_folder(self, name: str) -> Path:
        """A place for what depends on this lineage alone."""
        return self.folder / f"{name}-{self._lineage}"

    def cached(self, inputs: object, compute: Callable[[], Tensor]) -> Tensor:
        """A frozen network's activations for some inputs, computed once for this lineage."""
        return self.cached_columns(inputs, lambda: {"activations": compute()})["activations"]

    def cached_columns(self, inputs: object, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        path = self.folder / f"activations-{_digest(self._lineage, inputs)}.safetensors"
        if not path.exists():
            _save(compute(), path)
        return load_file(path, device=str(self.device))

    def stage(
        self,
        name: str,
        schedule: Schedule,
        parameters: Mapping[str, nn.Parameter],
        loss: Callable[[int, random.Random], Tensor],
        validate: Callable[[], Figures],
        boost: Callable[[str], float] = lambda name: 1.0,
        start: Callable[[], None] = lambda: None,
    ) -> None:
        """Minimises `loss(episode number, its generator)`.

        `boost` scales a parameter's learning rate. `start` sets the first weights, unless there is a checkpoint.
        """
        self.depends_on(name, self.seed, schedule.model_dump(exclude={"validate_every", "checkpoint_every"}))
        path = self.folder / f"{name}-{self._lineage}.safetensors"
        optimiser = torch.optim.Adam(
            [{"params": [p], "boost": boost(key)} for key, p in parameters.items()], betas=(0.9, 0.98)
        )
        done, history = _restore(path, parameters, optimiser) if path.exists() else (0, [])
        self.history[name] = history
        losses: list[float] = []
        optimiser.zero_grad()  # An earlier stage may have left gradients on weights that it did not train.

        def report(step: int) -> None:
            with torch.no_grad():
                figures = {"step": step, **validate()}
            history.append(figures | ({"training loss": sum(losses) / len(losses)} if losses else {}))
            console.print(name, ", ".join(f"{key} {value:.4g}" for key, value in history[-1].items()))
            losses.clear()

        if schedule.steps and not history:
            start()
            report(0)
        for step in track(range(done, schedule.steps), name, done):
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate * group["boost"] * _rate_factor(step, schedule.steps)
            for episode in ranks.own_share(range(step * schedule.batch, (step + 1) * schedule.batch)):
                # Seeding each episode by its number makes a resumed run equal an unbroken one.
                rng = random.Random(f"{self.seed}/{name}/{episode}")
                torch.manual_seed(rng.getrandbits(63))
                value = loss(episode, rng)
                (value / schedule.batch).backward()
                losses.append(value.item())
            ranks.sum_gradients(parameters.values())
            nn.utils.clip_grad_norm_(parameters.values(), 1.0, error_if_nonfinite=True)
            optimiser.step()
            optimiser.zero_grad()
            done = step + 1
            if done % schedule.validate_every == 0 or done == schedule.steps:
                report(done)
            if ranks.is_first() and (done % schedule.checkpoint_every == 0 or done == schedule.steps):
                _checkpoint(path, parameters, optimiser, done, history)


def start_from(run: Run, network: Network, source: str) -> None:
    """Gives a network all the weights of a bundle."""
    bundle = Bundle.open(source)
    for part, module in parts_of(network).items():
        bundle.load_into(module, part)
    run.depends_on(bundle.manifest.sha256)


def take_keys(keys: KeyNetwork, source: str) -> Bundle:
    """Gives a key network the weights of a bundle's, in place of training it."""
    bundle = Bundle.open(source)
    if bundle.manifest.model.keys != keys.config:
        raise InvalidInputError(f"The recipe's [model.keys] differs from that of the bundle {source}.")
    bundle.load_into(keys, "keys")
    return bundle


def trainable(**modules: nn.Module) -> dict[str, nn.Parameter]:
    return {f"{prefix}.{n}": p for prefix, module in modules.items() for n, p in trained_weights(module).items()}


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


def _has_fast_bfloat16(device: torch.device) -> bool:
    return torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()


def _rate_factor(step: int, steps: int) -> float:
    warm_up = min(1.0, (step + 1) / (0.04 * steps))
    return warm_up * (0.03 + 0.97 * (1 + math.cos(math.pi * step / steps)) / 2)


def _checkpoint(
    path: Path,
    parameters: Mapping[str, nn.Parameter],
    optimiser: torch.optim.Adam,
    done: int,
    history: list[Figures],
) -> None:
    tensors = {name: parameter.detach() for name, parameter in parameters.items()}
    for name, parameter in parameters.items():
        tensors |= {f"{name}/{part}": value for part, value in optimiser.state[parameter].items()}
    _save(tensors, path, {"progress": json.dumps([done, history])})


def _restore(
    path: Path, parameters: Mapping[str, nn.Parameter], optimiser: torch.optim.Adam
) -> tuple[int, list[Figures]]:
    for key, value in load_file(path).items():
        name, _, part = key.partition("/")
        parameter = parameters[name]
        if not part:
            parameter.data.copy_(value)
        else:
            optimiser.state[parameter][part] = value if part == "step" else value.to(parameter.device)
    with safe_open(path, "pt") as checkpoint:
        done, history = json.loads(checkpoint.metadata()["progress"])
    return done, history


def _save(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial, metadata)
    partial.replace(path)
