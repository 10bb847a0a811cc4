"""Measure one loader thread, on photographs beside a Pillow loop that does the same work, and on Leela Zero chunks.

Rates are per second of processor time, start-up included. Each is the best of three; for chunks, the median of five.
Needs Pillow, numpy and lmdb, and `make test-programs`. The status is 1 if a rate misses its goal.
"""

import argparse
import io
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lmdb
import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/release"
BENCH = Path("test/tools/bench_loader")
IMAGES, POSITIONS, TRIES, CHUNK_TRIES, BATCH_SIZE = 1600, 500_000, 3, 5, 64
LEAST_RATIO, LEAST_POSITIONS = 1.5, 50_000


def ctrain_rate(records: int, *keys: str, config: Path = Path("/dev/null"), bench: Path = BUILD / BENCH) -> float:
    """Includes opening the data, and whatever the loader reads ahead in vain."""
    command = [str(bench), str(config), str(records), *keys]
    return json.loads(subprocess.check_output(command))["records_per_cpu_second"]


def pillow_rate(load: Callable[[], Image.Image], side: int) -> float:
    """Like ctrain's loader, it stops at bytes in a batch: mirroring and normalising are the device's work."""
    batch = np.empty((BATCH_SIZE, side, side, 3), np.uint8)
    start = time.process_time()
    for index in range(IMAGES):
        batch[index % BATCH_SIZE] = np.asarray(load())
    return IMAGES / (time.process_time() - start)


def in_colour(image: Image.Image) -> Image.Image:
    return image if image.mode == "RGB" else image.convert("RGB")


def crop_record(transaction: lmdb.Transaction, keys: list[bytes]) -> Image.Image:
    datum = transaction.get(random.choice(keys))
    image = in_colour(Image.open(io.BytesIO(datum[datum.index(b"\xff\xd8\xff") :])))
    left, top = random.randint(0, image.width - 227), random.randint(0, image.height - 227)
    return image.crop((left, top, left + 227, top + 227))


def scale_part(image: Image.Image, width: float, height: float) -> Image.Image:
    """A random part of this size at 224x224. Only that part is scaled, from a smaller decoding where that is enough."""
    full = image.width
    image.draft("RGB", (math.ceil(image.width * 224 / width), math.ceil(image.height * 224 / height)))
    width, height = min(width * image.width / full, image.width), min(height * image.width / full, image.height)
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    return in_colour(image).resize((224, 224), Image.Resampling.BILINEAR, (left, top, left + width, top + height))


def resize_and_crop(files: list[Path]) -> Image.Image:
    image = Image.open(random.choice(files))
    side = min(image.size) * 224 / 256
    return scale_part(image, side, side)


def resized_crop(files: list[Path]) -> Image.Image:
    image = Image.open(random.choice(files))
    for _ in range(10):
        area, ratio = image.width * image.height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        width, height = math.sqrt(area * ratio), math.sqrt(area / ratio)
        if width <= image.width and height <= image.height:
            return scale_part(image, width, height)
    return scale_part(image, min(image.size), min(image.size))


def compare(name: str, keys: list[str], load: Callable[[], Image.Image], side: int) -> bool:
    rates = [(ctrain_rate(IMAGES, *keys, f"crop={side}"), pillow_rate(load, side)) for _ in range(TRIES)]
    ours, theirs = (max(column) for column in zip(*rates, strict=True))
    print(f"{name}: {ours:.0f} images/s, Pillow {theirs:.0f}, ratio {ours / theirs:.2f}", flush=True)
    return ours >= LEAST_RATIO * theirs


def measure_photos(folder: Path) -> bool:
    files = sorted(folder.glob("*/*.jpg"))
    keys = ["format=folder", f"train={folder}"]
    with tempfile.TemporaryDirectory() as scratch:
        database = f"{scratch}/db"
        pack = [str(BUILD / "ctrain"), "pack", str(folder), "-o", database, "--resize=256x256", "--encoded", "--quiet"]
        subprocess.run(pack, check=True, stdout=subprocess.DEVNULL)
        with lmdb.open(database, readonly=True, lock=False).begin() as transaction:
            load = partial(crop_record, transaction, list(transaction.cursor().iternext(values=False)))
            met = compare("LMDB of 256x256 JPEG, crop 227", ["format=lmdb", f"train={database}"], load, 227)
    met &= compare("folder, resize 256, crop 224", [*keys, "resize=256"], partial(resize_and_crop, files), 224)
    return met & compare("folder, resized crop 224", [*keys, "resized_crop=0.08"], partial(resized_crop, files), 224)


def measure_chunks(chunks: str, beside: Path | None) -> bool:
    """With the shipped config, and so its `sample`. The two programs take turns."""
    rate = partial(ctrain_rate, POSITIONS, f"train={chunks}", "test_share=0", config=ROOT / "configs/leela-6x128.ini")
    benches = [BUILD / BENCH, beside.resolve()] if beside else [BUILD / BENCH]
    turns = [[rate(bench=bench) for bench in benches] for _ in range(CHUNK_TRIES)]
    medians = [statistics.median(column) for column in zip(*turns, strict=True)]
    line = f"{chunks}: {medians[0]:.0f} positions/s"
    if beside:
        ratios = sorted(ours / theirs for ours, theirs in turns)
        line += f", the other {medians[1]:.0f}, ratio {statistics.median(ratios):.2f}"
        line += f" ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(line, flush=True)
    return medians[0] >= LEAST_POSITIONS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of class folders that hold .jpg files")
    parser.add_argument("--chunks", action="append", default=[], help="as for ctrain's --data; repeatable")
    parser.add_argument("--beside", type=Path, help=f"another build's {BENCH}, to compare with on the chunks")
    arguments = parser.parse_args()
    if not arguments.photos and not arguments.chunks:
        parser.error("give --photos, --chunks or both")
    results = [measure_photos(arguments.photos)] if arguments.photos else []
    results += [measure_chunks(chunks, arguments.beside) for chunks in arguments.chunks]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
