#!/usr/bin/env python3
"""Print the table of docs/performance.md: speed.py's figures, the share of the peak, and both sides' peak memory."""

import argparse
import json
import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from twin import read_config

ROOT = pathlib.Path(__file__).resolve().parents[2]
SPEED = [sys.executable, str(ROOT / "scripts/peer/speed.py")]
BATCH_SIZES = {"lenet": 64, "leela-6x128": 128, "leela-20x256": 32, "bigkernel": 64, "caffenet": 256, "resnet50": 32}
# The twin lacks these, and both sides must do the same work.
DROPPED_KEYS = ["micro_batches", "average", "average_every", "affine", "update_style"]
AVX2 = {
    "CTRAIN_CPU": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "TORCHINDUCTOR_CACHE_DIR": str(ROOT / "build/inductor-avx2"),  # code cached for AVX-512 crashes under this limit
}


def run(command: Sequence[str]) -> tuple[Any, float]:
    """The command's output, as JSON, and its peak resident memory in MiB."""
    with tempfile.NamedTemporaryFile("r") as kibibytes:
        output = subprocess.check_output(["time", "--format=%M", f"--output={kibibytes.name}", *command])
        return json.loads(output), int(kibibytes.read()) / 1024


def write_config(net: str, folder: str) -> str:
    config = read_config(ROOT / "configs" / f"{net}.ini")
    config["train"]["batch_size"] = str(BATCH_SIZES[net])
    for section in config.sections():
        for key in DROPPED_KEYS:
            config.remove_option(section, key)
    path = os.path.join(folder, f"{net}.ini")
    with open(path, "w", encoding="utf-8") as file:
        config.write(file)
    return path


def measure(path: str, peak: float, args: argparse.Namespace) -> list[str]:
    speed, _ = run([*SPEED, "--ctrain", args.ctrain, "--rounds", str(args.rounds), path])
    mode, rates = speed["best_mode"], speed["samples_per_second"]
    ours, our_memory = run([args.ctrain, "time", "-c", path, "--device", "cpu", "--json", "--quiet"])
    _, their_memory = run([*SPEED, "--modes", mode, "--rounds", "1", "--default-allocator", path])
    gigaflops = ours["gigaflops"] / ours["samples_per_second"] * rates["ctrain"]
    return [
        f"`{speed['net']}`",
        str(speed["batch_size"]),
        f"{rates['ctrain']:,.1f}",
        f"{rates[mode]:,.1f} ({mode})",
        f"{speed['ratio']:.2f}",
        f"{gigaflops / peak:.0%}",
        f"{our_memory:,.0f}",
        f"{their_memory:,.0f}",
    ]


def print_row(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", help=f"of {', '.join(BATCH_SIZES)} (default: all)")
    parser.add_argument("--ctrain", default=str(ROOT / "ctrain"))
    parser.add_argument("--peak", default=str(ROOT / "build/release/test/tools/bench_peak"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="limit both sides to AVX2")
    args = parser.parse_args()
    if unknown := set(args.nets) - set(BATCH_SIZES):
        parser.error(f"no such net: {', '.join(sorted(unknown))}")
    if args.avx2:
        os.environ.update(AVX2)

    peak = float(subprocess.check_output([args.peak]))
    print(f"Multiply-add peak: {peak:.0f} GFLOP/s\n")
    titles = ["Net", "Batch", "ctrain, samples/s", "PyTorch", "Ratio", "Share of peak", "ctrain, MiB", "PyTorch, MiB"]
    print_row(titles)
    print_row(["---"] + ["--:"] * (len(titles) - 1))
    with tempfile.TemporaryDirectory() as folder:
        for net in args.nets or BATCH_SIZES:
            print_row(measure(write_config(net, folder), peak, args))


if __name__ == "__main__":
    main()
