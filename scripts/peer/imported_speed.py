#!/usr/bin/env python3
"""Time one of timm's nets in fp32, as the original model in its peer and as ctrain imports it through ONNX.

Training is whole SGD steps beside PyTorch's best mode, and inference is beside ONNX Runtime. The batch is in memory,
the images are 224×224, there are 10 classes, and the two programs take turns. Prints one JSON object.

    imported_speed.py --ctrain ./ctrain mobilenetv2_100
    imported_speed.py --ctrain ./ctrain --phase test --batch-size 1 resnet18

It needs timm and onnx, and for inference onnxruntime.
"""

import argparse
import json
import pathlib
import re
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable

import timm
import torch
from speed import Timer, keep_freed_memory, layout_of, race
from torch import Tensor

CLASSES, SIDE = 10, 224


def build(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    return timm.create_model(name, num_classes=CLASSES)


def records_per_second(run: Callable[[], object], records: int, seconds: float) -> float:
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < seconds:
        run()
        calls += 1
    return calls * records / (time.perf_counter() - start)


def torch_timer(name: str, images: Tensor, mode: str) -> Timer:
    model = build(name).to(memory_format=layout_of(mode)).train()
    images, labels = images.to(memory_format=layout_of(mode)), torch.randint(CLASSES, (len(images),))
    optimizer = torch.optim.SGD(model.parameters(), 1e-5, 0.9, fused=True)
    net = torch.compile(model) if mode == "compile" else model

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()

    for _ in range(2):  # compiles, and makes the optimiser's state
        step()
    return lambda: records_per_second(step, len(images), 1)


def runtime_timer(name: str, images: Tensor, path: pathlib.Path) -> Timer:
    """The model has a fixed batch. The runtime's threads spin after a call, so no session outlasts its turn."""
    import onnxruntime

    torch.onnx.export(build(name).eval(), (images,), path, dynamo=False)

    def measure() -> float:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(path, options)
        feed = {session.get_inputs()[0].name: images.numpy()}
        for _ in range(2):
            session.run(None, feed)
        return records_per_second(lambda: session.run(None, feed), len(images), 1)

    return measure


def import_net(ctrain: str, name: str, config: pathlib.Path) -> None:
    """With its batch norms, which the default export would fold away."""
    path, images = config.with_suffix(".onnx"), torch.randn(2, 3, SIDE, SIDE)
    mode = torch.onnx.TrainingMode.PRESERVE
    torch.onnx.export(build(name).eval(), (images,), path, dynamo=False, training=mode, do_constant_folding=False)
    subprocess.run([ctrain, "import", path, "-o", config, "--quiet", "--force"], check=True)
    layers = re.sub(r"(?ms)^\[train\].*?(?=^\[)", "", config.read_text())
    config.write_text(f"[train]\nbatch_size = 32\nlearning_rate = 1e-5\noptimizer = sgd\nmomentum = 0.9\n{layers}")


def ctrain_command(config: pathlib.Path, args: argparse.Namespace) -> list[str]:
    flags = ["--phase", args.phase, "--batch-size", str(args.batch_size), "--threads", str(torch.get_num_threads())]
    return [args.ctrain, "time", "-c", str(config), "--device", "cpu", "--json", "--quiet", *flags]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("--ctrain", help="the executable; without it only the peer is timed")
    parser.add_argument("--config", type=pathlib.Path, help="where to leave the imported net")
    parser.add_argument("--phase", default="train", choices=["train", "test"])
    parser.add_argument("--modes", default="nhwc,compile", type=lambda text: text.split(","), help="as in speed.py")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--default-allocator", action="store_true", help="slower, but PyTorch takes less memory")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    warnings.simplefilter("ignore")
    if not args.default_allocator:
        keep_freed_memory()
    images = torch.randn(args.batch_size, 3, SIDE, SIDE)
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        if args.phase == "train":
            timers = {mode: torch_timer(args.name, images, mode) for mode in args.modes}
        else:
            timers = {"onnxruntime": runtime_timer(args.name, images, folder / "fixed.onnx")}
        config = args.config or folder / "net.ini"
        if args.ctrain:
            import_net(args.ctrain, args.name, config)
        figures = race(timers, ctrain_command(config, args) if args.ctrain else None, args.rounds)
    print(json.dumps({"net": args.name, "phase": args.phase, "batch_size": args.batch_size} | figures))


if __name__ == "__main__":
    main()
