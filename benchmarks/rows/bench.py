"""What every row is given, and how it prints."""

import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from driving import Server, memiml, row, running
from workloads import Workloads

CORES = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))
PEER_SCRIPTS = Path(__file__).resolve().parents[1] / "peers"
_PEER_VARIABLES = {"HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1", "ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": ""}


@dataclass(frozen=True)
class Bench:
    texts: Workloads
    peers: Path | None
    is_tiny: bool
    classifier: str
    generator: str

    def size(self, full: int, tiny: int) -> int:
        return tiny if self.is_tiny else full

    def ours(self, *options: object, replying: bool = False) -> AbstractAsyncContextManager[Server]:
        return memiml("--bundle", self.classifier, *("--bundle", self.generator) * replying, *options)

    def peer(
        self, program: str, *arguments: object, probe: str = "/openapi.json"
    ) -> AbstractAsyncContextManager[Server]:
        """`program` lies in the peers' folder."""
        assert self.peers
        # Infinity finds a local graph only in its working folder.
        options = {"env": os.environ | _PEER_VARIABLES, "cwd": self.peers / "encoder"}
        return running(self.peers / program, *arguments, probe=probe, **options)


def compare(work: str, unit: str, ours: float, theirs: Mapping[str, float], target: float | None = None) -> None:
    """A line for each peer, fastest first. The target is against the fastest. A unit that ends in /s is a rate."""
    ratios = {peer: ours / figure if unit.endswith("/s") else figure / ours for peer, figure in theirs.items()}
    if not ratios:
        row(work, figure_in(ours, unit), "", "", "", "")
    for place, peer in enumerate(sorted(ratios, key=ratios.__getitem__)):
        verdict = f"{target:g}×{', missed' * (ratios[peer] < target)}" if target and not place else ""
        figures = figure_in(ours, unit), peer, figure_in(theirs[peer], unit)
        row("The same" if place else work, *figures, f"{ratios[peer]:.2f}×", verdict)


def at_most(work: str, unit: str, ours: float, against: str, reference: float, limit: float) -> None:
    verdict = f"At most {limit:g}×{', missed' * (ours > limit * reference)}"
    row(work, figure_in(ours, unit), against, figure_in(reference, unit), f"{ours / reference:.2f}×", verdict)


def figure_in(figure: float, unit: str) -> str:
    return f"{figure:,.0f} {unit}" if figure >= 100 else f"{figure:.3g} {unit}"
