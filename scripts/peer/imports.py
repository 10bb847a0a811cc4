"""Hold `ctrain import` to ONNX Runtime: an imported net must give the outputs of its model.

    make test-programs
    python scripts/peer/imports.py MODEL.onnx... [--shape CxHxW]
    python scripts/peer/imports.py --random 1000
    python scripts/peer/imports.py --record      # rewrites test/fixtures/import/, which also needs torch

Needs numpy, onnx and onnxruntime.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx_graphs import random_model

Floats: TypeAlias = NDArray[np.float32]

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build/release")
FIXTURES = ROOT / "test/fixtures/import"
TOLERANCE = 1e-4  # of the largest output
SAMPLES = 3
RECORDED_SEEDS = range(30)
# The tests feed the same, in test/cli/import.sh.
SETTINGS = "[train]\nbatch_size = 3\n[data]\nformat = idx\nshape = {}\nmean = 128\nstd = 64\n"
SETTINGS += "test = x-images\ntest_labels = x-labels\n"


def run(folder: Path, program: str, *arguments: object) -> str:
    command = [str(BUILD / program), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def make_images(shape: str, folder: Path) -> Floats:
    """Writes x-images and x-labels, and returns what a net sees of them."""
    run(folder, "test/tools/make_idx", "x", SAMPLES, shape, SAMPLES, 1)
    sides = [int(side) for side in shape.split("x")]
    pixels = np.fromfile(folder / "x-images", np.uint8)[-SAMPLES * int(np.prod(sides)) :]
    return (pixels.reshape(SAMPLES, *sides).astype(np.float32) - 128) / 64


def own_outputs(model: Path, shape: str | None, folder: Path) -> tuple[Floats, Floats, str]:
    """Returns the input, the imported net's outputs for it, and the config."""
    run(folder, "ctrain", "import", model.resolve(), "-o", "net.ini", *(["--shape", shape] if shape else []))
    config = (folder / "net.ini").read_text()
    shape = re.findall(r"(?m)^shape = (\S+)", config)[0]
    output = re.findall(r"(?m)^\[(.*)\]", config.split("[objective]\n")[0])[-1]
    layers = re.sub(r"(?ms)^\[(train|data)\].*?(?=^\[)", "", config)
    if "label_kind = mask" in config:  # the labels here are one class a record
        layers = layers.split("[objective]\n")[0] + "[objective]\ntype = softmax_loss\n"
    (folder / "fed.ini").write_text(SETTINGS.format(shape) + layers)
    images = make_images(str(shape), folder)
    flags = ["-c", "fed.ini", "-w", "net.safetensors", "--device", "cpu", "--deterministic"]
    lines = run(folder, "test/tools/print_outputs", output, "test", *flags).splitlines()
    outputs = np.array([json.loads(line)[output] for line in lines], np.float32)
    return images, outputs, config


def runtime_outputs(model: Path, images: Floats, is_map: bool) -> Floats:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options)
    port = session.get_inputs()[0]
    channels_last = len(port.shape) == 4 and port.shape[3] == images.shape[1] != port.shape[1]
    if channels_last:
        images = images.transpose(0, 2, 3, 1)
    batch = port.shape[0] if isinstance(port.shape[0], int) and port.shape[0] > 0 else 1
    sides = images.shape[1:] if len(port.shape) == 4 else port.shape[1:]
    kind = np.float16 if "float16" in port.type else np.float32
    batches = [np.stack([image.reshape(sides)] * batch).astype(kind) for image in images]
    outputs = [session.run(None, {port.name: one})[0] for one in batches]
    outputs = [np.moveaxis(one, -1, 1) for one in outputs] if channels_last and is_map else outputs
    return np.array([one.reshape(batch, -1)[0] for one in outputs], np.float32)


def compare(model: Path, shape: str | None = None) -> tuple[float, Floats]:
    """Returns the largest difference, and ONNX Runtime's outputs."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            images, own, config = own_outputs(model, shape, Path(folder))
        except subprocess.CalledProcessError as error:
            print(error.stderr.strip()[-600:] or f"status {error.returncode}")
            return np.inf, np.zeros(0, np.float32)
    is_map = "label_kind = mask" in config
    wanted = runtime_outputs(model, images, is_map)
    if "last softmax" in config:
        wanted = np.exp(wanted) if wanted.min() < 0 else wanted
        own = own.reshape(SAMPLES, -1, images[0, 0].size if is_map else 1)
        own = np.exp(own - own.max(1, keepdims=True))
        own = (own / own.sum(1, keepdims=True)).reshape(SAMPLES, -1)
    if "last sigmoid" in config:
        own = 1 / (1 + np.exp(-own))
    return float(np.abs(own - wanted).max() / (np.abs(wanted).max() + 1e-3)), wanted


def record() -> list[Path]:
    from onnx_samples import write_samples  # only these need torch
    from onnx_segmenters import OTHER_SHAPE, write_segmenters

    FIXTURES.mkdir(exist_ok=True)
    for seed in RECORDED_SEEDS:
        onnx.save(random_model(seed)[0], FIXTURES / f"random-{seed}.onnx")
    with tempfile.TemporaryDirectory() as folder:
        write_samples(FIXTURES, make_images("3x12x12", Path(folder)))
        write_segmenters(FIXTURES / "segmenters", make_images(OTHER_SHAPE, Path(folder)))
    return sorted(FIXTURES.glob("*.onnx"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--shape")
    parser.add_argument("--random", type=int, default=0, help="how many random graphs to try")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--record", action="store_true")
    args = parser.parse_args()
    errors, lines = [], []
    for model in record() if args.record else args.models:
        error, wanted = compare(model, "3x12x12" if args.record and model.stem == "free-size" else args.shape)
        print(f"{model.name}: {error:.1e}", flush=True)
        errors.append(error / (100 if "half" in model.name else 1))
        lines.append(" ".join([model.stem, *(f"{value:.7g}" for value in wanted.flat)]) + "\n")
    if args.record:
        (FIXTURES / "outputs.txt").write_text("".join(lines))
    for seed in range(args.first_seed, args.first_seed + args.random):
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            onnx.save(random_model(seed)[0], file.name)
            errors.append(compare(Path(file.name))[0])
        if not errors[-1] < TOLERANCE:
            print(f"seed {seed}: {errors[-1]:.1e}", flush=True)
    failed = sum(not error < TOLERANCE for error in errors)
    print(f"{len(errors) - failed} passed, {failed} failed; the largest difference is {max(errors):.1e}")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
