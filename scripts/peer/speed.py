#!/usr/bin/env python3
"""Time one training step (forward, backward, update) in PyTorch and in ctrain, from the same INI file.

The batch is already in memory on both sides. PyTorch's figure is that of its best mode, and the
two programs take turns, so that a noisy machine slows both. Prints one JSON object a net.

    speed.py --ctrain ./ctrain configs/lenet.ini configs/bigkernel.ini
"""

import argparse
import ctypes
import json
import pathlib
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

import torch
from twin import Config, Twin, optimizer_for, read_config

Timer = Callable[[], float]  # measures samples per second once


def keep_freed_memory() -> None:
    """By default glibc unmaps each large tensor, and PyTorch pays for fresh pages on every step."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(mmap_max, 0)


def torch_timer(config: Config, mode: str, batch_size: int, args: argparse.Namespace) -> Timer:
    layout = torch.contiguous_format if mode == "eager" else torch.channels_last
    twin = Twin(config)
    batch = {name: value.to(args.device) for name, value in twin.random_batch(batch_size).items()}
    batch["data"] = batch["data"].contiguous(memory_format=layout)
    twin.to(args.device, memory_format=layout)
    config["train"]["learning_rate"] = "1e-5"
    optimizer = optimizer_for(twin, config, fused=True)
    if mode in ("compile", "graphs"):
        twin.compile(mode="reduce-overhead" if mode == "graphs" else None)

    def seconds_per_step(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast(args.device, torch.bfloat16, enabled=args.precision == "bf16"):
                loss = twin(batch)
            loss.backward()
            optimizer.step()
        if args.device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    seconds_per_step(3 if args.device == "cuda" else 1)
    steps = max(1, round(args.seconds / seconds_per_step(1)))
    return lambda: batch_size / seconds_per_step(steps)


def ctrain_command(path: str, batch_size: int, args: argparse.Namespace) -> list[str]:
    flags = ["--batch-size", str(batch_size), "--device", args.device, "--precision", args.precision]
    return [args.ctrain, "time", "-c", path, "--json", "--quiet", "--threads", str(torch.get_num_threads()), *flags]


def compare(path: str, args: argparse.Namespace) -> dict[str, Any]:
    config = read_config(path)
    batch_size = args.batch_size or int(config["train"]["batch_size"])
    modes = args.modes.split(",")
    timers = {mode: torch_timer(config, mode, batch_size, args) for mode in modes}
    if args.ctrain:
        command = ctrain_command(path, batch_size, args)
        timers["ctrain"] = lambda: json.loads(subprocess.check_output(command))["samples_per_second"]
    rounds = [{name: measure() for name, measure in timers.items()} for _ in range(args.rounds)]
    rates = {name: round(statistics.median(one[name] for one in rounds), 2) for name in timers}
    result = {
        "net": pathlib.Path(path).stem,
        "device": args.device,
        "precision": args.precision,
        "batch_size": batch_size,
        "torch": torch.__version__,
        "best_mode": max(modes, key=lambda mode: rates[mode]),
        "samples_per_second": rates,
    }
    if args.ctrain:
        result["ratio"] = round(rates["ctrain"] / max(rates[mode] for mode in modes), 2)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--ctrain", help="the executable; without it only PyTorch is timed")
    parser.add_argument("--modes", default="eager,nhwc,compile", help="of eager, nhwc, compile, graphs (GPU only)")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "tf32", "bf16"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--seconds", type=float, default=1, help="of one PyTorch measurement")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--default-allocator", action="store_true", help="slower, but PyTorch takes less memory")
    args = parser.parse_args()
    if not args.default_allocator:
        keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.precision != "fp32"
    for path in args.configs:
        print(json.dumps(compare(path, args)), flush=True)
        torch.compiler.reset()


if __name__ == "__main__":
    main()
