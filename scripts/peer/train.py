#!/usr/bin/env python3
"""Train a config's whole recipe in PyTorch, and print its test accuracy and seconds, to set beside ctrain's.

For IDX images of one channel with no augmentation, and a cosine schedule over `epochs`.

    train.py configs/fashion.ini
"""

import argparse
import gzip
import json
import math
import time

import torch
from speed import keep_freed_memory
from torch import Tensor
from twin import Config, Twin, input_shape, optimizer_for, read_config

IMAGES_HEADER, LABELS_HEADER = 16, 8


def read_bytes(path: str, header: int) -> Tensor:
    with gzip.open(path) as file:
        return torch.frombuffer(bytearray(file.read()), dtype=torch.uint8, offset=header)


def read_split(config: Config, split: str) -> tuple[Tensor, Tensor]:
    data = config["data"]
    images = read_bytes(data[split], IMAGES_HEADER).view(-1, *input_shape(config))
    images = (images - data.getfloat("mean", 0.0)) * (data.getfloat("scale", 1.0) / data.getfloat("std", 1.0))
    return images, read_bytes(data[f"{split}_labels"], LABELS_HEADER).long()


def train(twin: Twin, config: Config) -> None:
    images, labels = read_split(config, "train")
    settings = config["train"]
    batch_size, warmup = int(settings["batch_size"]), settings.getint("warmup_steps", 1)
    order = torch.cat([torch.randperm(len(labels)) for _ in range(int(settings["epochs"]))])
    batches = order[: len(order) // batch_size * batch_size].view(-1, batch_size)
    optimizer = optimizer_for(twin, config, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup, 1) * (1 + math.cos(math.pi * step / len(batches))) / 2
    )
    for records in batches:
        optimizer.zero_grad()
        twin({"data": images[records], "label": labels[records]}).backward()
        optimizer.step()
        schedule.step()


def accuracy(twin: Twin, config: Config) -> float:
    images, labels = read_split(config, "test")
    twin.eval()
    with torch.no_grad():
        scores = torch.cat([twin.outputs(part)[twin.losses[0].source] for part in images.split(250)])
    return float((scores.argmax(1) == labels).double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    config = read_config(args.config)
    if config["train"].get("schedule") != "cosine" or {"pad", "crop", "mirror"} & set(config["data"]):
        parser.error("the config must have a cosine schedule and no augmentation")
    keep_freed_memory()
    torch.manual_seed(1)
    start = time.perf_counter()
    twin = Twin(config).to(memory_format=torch.channels_last)
    if args.compile:
        twin.compile()
    train(twin, config)
    print(json.dumps({"accuracy": accuracy(twin, config), "seconds": round(time.perf_counter() - start, 1)}))


if __name__ == "__main__":
    main()
