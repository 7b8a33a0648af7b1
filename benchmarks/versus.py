"""MemIML beside each peer at its best, over HTTP: the same backbones, texts and cores, one busy server at a time.

`benchmarks/peers/set-up FOLDER` installs the peers. Without `--peers`, only MemIML's own figures are printed.
"""

import argparse
import time
from pathlib import Path

import uvloop
from driving import row
from rows import growth, labels, replies
from rows.bench import Bench
from workloads import Workloads

ROWS = {
    "short": labels.short,
    "bulk": labels.bulk,
    "teach": labels.teach,
    "replies": replies.replies,
    "writes": growth.writes,
    "start": growth.start,
    "memory": growth.memory,
    "history": growth.history,
}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--peers", type=lambda path: Path(path).resolve(), help="the folder that set-up filled")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--tiny", action="store_true", help="only show that each row works")
    parser.add_argument("--classifier", default="classifier", help="a bundle in place of the shipped one")
    parser.add_argument("--generator", default="dialogue", help="the same; the peers keep the shipped backbones")
    given = parser.parse_args()
    bench, took = Bench(Workloads(given.data), given.peers, given.tiny, given.classifier, given.generator), []
    row("Work", "MemIML", "Against", "Its figure", "Ratio", "Target")
    row(*["---"] * 6)
    for name in given.rows:
        started = time.perf_counter()
        await ROWS[name](bench)
        took.append(f"{name} {time.perf_counter() - started:.0f} s")
    print(f"\nMeasuring took: {', '.join(took)}.")


if __name__ == "__main__":
    uvloop.run(main())
