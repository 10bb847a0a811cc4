"""Hold ctrain's files to the programs that read or write them: ONNX Runtime, TensorBoard and PyTorch.

    make test-programs
    python scripts/peer/exports.py onnx tensorboard pretrained --resnet18 FILE --resnet50 FILE

Needs numpy, and for each check its own: onnx and onnxruntime; tensorboard; torch and safetensors.
"""

import argparse
import configparser
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Result = tuple[str, float]  # what was compared, and the largest difference

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build/release")
FIXTURE = ROOT / "test/fixtures/onnx"
BENCHMARK_NETS = ["lenet", "bigkernel", "caffenet", "resnet50", "leela-6x128", "leela-20x256"]
TOLERANCE = 1e-4
RECORDS = 3
ON_CPU = ["--device", "cpu", "--deterministic"]
IDX_FILES = ["--data", "x-images", "--test-data", "x-images"]
IDX_FILES += ["--set", "data.train_labels=x-labels", "--set", "data.test_labels=x-labels"]


def run(program: str, *arguments: object) -> str:
    return subprocess.run([BUILD / program, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def ctrain(*arguments: object) -> None:
    run("ctrain", *arguments, "--quiet")


def own_outputs(names: list[str], *flags: object) -> dict[str, Floats]:
    lines = run("test/tools/print_outputs", ",".join(names), "test", *ON_CPU, *flags).splitlines()
    records = [json.loads(line) for line in lines]
    return {name: np.array([record[name] for record in records], np.float32) for name in names}


def make_images(shape: str, count: int = RECORDS) -> Floats:
    run("test/tools/make_idx", "x", count, shape, 3, 1)
    sides = [int(side) for side in shape.split("x")]
    pixels = np.fromfile("x-images", np.uint8)[-count * int(np.prod(sides)) :]
    return pixels.reshape(count, *sides).astype(np.float32)


def make_positions() -> Floats:
    """Random stones, as a binary Leela Zero chunk."""
    planes = np.zeros((RECORDS, 18, 19, 19), np.uint8)
    planes[:, :16] = np.random.default_rng(1).random((RECORDS, 16, 19, 19)) < 0.2
    planes[:, 16] = 1
    header = struct.pack("<i362f", 1, 1, *[0] * 361)
    for name in ("train.gz", "test.gz"):
        Path(name).write_bytes(b"".join(header + np.packbits(stones[:16]).tobytes() + b"\0\1" for stones in planes))
    return planes.astype(np.float32)


def write_config(name: str) -> tuple[Floats, list[str]]:
    """A shipped net on made-up records, as net.ini. One step gives batch norm real statistics."""
    config = configparser.ConfigParser(inline_comment_prefixes=";", interpolation=None)
    config.read(ROOT / "configs" / f"{name}.ini")
    config["train"] = {"batch_size": str(RECORDS), "steps": "1", "learning_rate": "1e-5"}
    for section in config.values():
        if section.get("type") in ("batch_norm", "residual") or section.getboolean("batch_norm", False):
            section["update_rate"] = "1"
    data = dict(config["data"])
    if data["format"] == "leela":
        config["data"] = {"format": "leela", "symmetry": "false"}
        records, flags = make_positions(), ["--data", "train.gz", "--test-data", "test.gz"]
    else:
        config["data"] = {"format": "idx"} | {key: data[key] for key in ("mean", "scale", "std") if key in data}
        if "mean_file" in data:
            config["data"]["mean"] = "104, 117, 123"
        records, flags = make_images(data["shape"]), IDX_FILES
    config["data"]["shape"] = data["shape"]
    with open("net.ini", "w") as file:
        config.write(file)
    return records, ["-c", "net.ini", *flags]


def runtime_outputs(records: Floats, *flags: object) -> dict[str, Floats]:
    import onnx
    import onnxruntime

    ctrain("export", *flags, "-o", "net.onnx")
    onnx.checker.check_model("net.onnx", full_check=True)
    session = onnxruntime.InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    outputs = zip(session.get_outputs(), session.run(None, {"data": records}), strict=True)
    return {output.name: values.reshape(len(records), -1) for output, values in outputs}


def compare(title: str, expected: dict[str, Floats], *flags: object) -> Iterator[Result]:
    for name, values in own_outputs(list(expected), *flags).items():
        yield f"{title}: {name}, up to {np.abs(values).max():.3g}", float(np.abs(values - expected[name]).max())


def check_every_layer(record: bool) -> Iterator[Result]:
    flags = ["-c", str(FIXTURE / "every_layer.ini"), *IDX_FILES]
    weights = FIXTURE / "weights.safetensors"
    if record:
        make_images("3x12x12", 24)
        ctrain(*flags, *ON_CPU, "-o", "every-layer")
        keep_weights(Path("every-layer/last.safetensors"), weights)
    expected = runtime_outputs(make_images("3x12x12")[:, :, 1:-1, 1:-1], *flags, "-w", weights)
    results = list(compare("every layer", expected, *flags, "-w", weights))
    if record and all(difference <= TOLERANCE for _, difference in results):
        shutil.copy("net.onnx", FIXTURE / "every_layer.onnx")
        outputs = {name: values.astype(float).round(6).tolist() for name, values in expected.items()}
        (FIXTURE / "outputs.json").write_text(json.dumps(outputs) + "\n")
    yield from results


def check_segmenter(record: bool) -> Iterator[Result]:
    """One export, run at several sizes. ctrain's side has a class for each record, which needs no masks."""
    import onnx
    import onnxruntime

    config, weights = FIXTURE / "segmenter.ini", FIXTURE / "segmenter.safetensors"
    flags = ["-c", str(config), *IDX_FILES, "--set", "data.label_kind=auto"]
    if record:
        masks = (make_images("3x12x16")[:, 0] // 86).astype(np.uint8)
        Path("x-labels").write_bytes(struct.pack(">4I", 0x803, *masks.shape) + masks.tobytes())
        ctrain("-c", config, *IDX_FILES, *ON_CPU, "-o", "segmenter")
        keep_weights(Path("segmenter/last.safetensors"), weights)
    ctrain("export", "-c", config, "-w", weights, "-o", "net.onnx")
    onnx.checker.check_model("net.onnx", full_check=True)
    session = onnxruntime.InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    results: list[Result] = []
    for shape in ("3x12x16", "3x7x27", "3x40x8"):
        expected = {"scores": session.run(None, {"data": make_images(shape)})[0].reshape(RECORDS, -1)}
        results += compare(f"segmenter at {shape}", expected, *flags, "--set", f"data.shape={shape}", "-w", weights)
    if record and all(difference <= TOLERANCE for _, difference in results):
        shutil.copy("net.onnx", FIXTURE / "segmenter.onnx")
    yield from results


def keep_weights(checkpoint: Path, out: Path) -> None:
    """Without the metadata, which holds this machine's paths."""
    from safetensors.numpy import load_file, save_file

    save_file({name: value for name, value in load_file(checkpoint).items() if not name.startswith("optimizer.")}, out)


def check_onnx(nets: list[str], record: bool, resnet50: Path) -> Iterator[Result]:
    """A random ResNet-50 magnifies rounding until PyTorch and the runtime differ by 1e-4, so it gets real weights."""
    yield from check_every_layer(record)
    yield from check_segmenter(record)
    for name in nets:
        records, flags = write_config(name)
        if name != "resnet50":
            ctrain(*flags, *ON_CPU, "-o", name)
        flags += ["-w", str(resnet50) if name == "resnet50" else f"{name}/last.safetensors"]
        yield from compare(name, runtime_outputs(records, *flags), *flags)


def check_tensorboard() -> Iterator[Result]:
    """The second start loses its checkpoint, so the third repeats its steps, and each must still appear once."""
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    make_images("3x12x12", 24)
    flags = ["-c", str(FIXTURE / "every_layer.ini"), *IDX_FILES, *ON_CPU, "-o", "run", "--resume", "--steps", "30"]
    flags += ["--set", "train.log_every=2", "--set", "train.test_every=4"]
    ctrain(*flags, "--stop-at", 10)
    ctrain(*flags, "--stop-at", 20)
    Path("run/step-00000020.safetensors").unlink()
    ctrain(*flags)
    events = EventAccumulator("run", size_guidance={"tensors": 0})
    events.Reload()
    lines = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    for phase, field in [("train", "loss"), ("train", "learning_rate"), ("test", "loss"), ("test", "accuracy")]:
        read = [(event.step, make_ndarray(event.tensor_proto).item()) for event in events.Tensors(f"{phase}/{field}")]
        logged = [(line["step"], line[field]) for line in lines if line["phase"] == phase]
        difference = np.abs(np.subtract(read, logged)).max() if len(read) == len(logged) else np.inf
        yield f"TensorBoard: {phase}/{field}, {len(read)} of {len(logged)} points", float(difference)


def resnet_logits(weights: Path, images: Floats) -> Floats:
    """ResNet v1.5 as the tensors' names describe it, independently of ctrain's config."""
    import torch
    from safetensors.torch import load_file
    from torch.nn import functional

    state = load_file(weights)

    def unit(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        kernel = state[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[2] // 2)
        mean, variance, gamma, beta = (
            state[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(x, mean, variance, gamma, beta)

    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    x = (torch.from_numpy(images) / 255 - mean) / deviation
    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    depth = 3 if "layer1.0.conv3.weight" in state else 2
    for block in sorted(name.removesuffix(".conv2.weight") for name in state if name.endswith(".conv2.weight")):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        y = x
        for i in range(1, depth + 1):
            y = unit(y.relu(), f"{block}.conv{i}", f"{block}.bn{i}", stride if i == depth - 1 else 1)
        if f"{block}.downsample.0.weight" in state:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    logits: Floats = functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"]).numpy()
    return logits


def check_pretrained(name: str, weights: Path) -> Iterator[Result]:
    images, flags = write_config(name)
    yield from compare(f"pretrained {name}", {"fc": resnet_logits(weights, images)}, *flags, "-w", weights)


def run_checks(arguments: argparse.Namespace) -> Iterator[Result]:
    if "onnx" in arguments.checks:
        yield from check_onnx(arguments.nets, arguments.record, arguments.resnet50)
    if "tensorboard" in arguments.checks:
        yield from check_tensorboard()
    if "pretrained" in arguments.checks:
        yield from check_pretrained("resnet18", arguments.resnet18)
        yield from check_pretrained("resnet50", arguments.resnet50)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=["onnx", "tensorboard", "pretrained"])
    parser.add_argument("--nets", nargs="*", default=BENCHMARK_NETS, help="names in configs/, for the ONNX check")
    parser.add_argument("--record", action="store_true", help="make the ONNX test's fixtures again")
    for name in ("resnet18", "resnet50"):
        parser.add_argument(f"--{name}", type=os.path.abspath, help=f"model.safetensors of timm's {name}.a1_in1k")
    arguments = parser.parse_args()
    if "pretrained" in arguments.checks and not (arguments.resnet18 and arguments.resnet50):
        parser.error("the pretrained check needs --resnet18 and --resnet50")
    if "onnx" in arguments.checks and "resnet50" in arguments.nets and not arguments.resnet50:
        parser.error("the ONNX check needs --resnet50, or --nets without that net")
    agreed = True
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for title, difference in run_checks(arguments):
            print(f"{'ok  ' if difference <= TOLERANCE else 'FAIL'} {title}: off by {difference:.2g}", flush=True)
            agreed &= difference <= TOLERANCE
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
