"""Hold the configs that have timm's names to timm: every tensor loads, checkpoints name the same, and logits agree.

    make test-programs
    python scripts/peer/timm_nets.py [--pretrained] [CONFIG...]

Needs timm and safetensors. The weights are random, unless --pretrained fetches timm's.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from exports import BUILD, IDX_FILES, ON_CPU, ROOT, TOLERANCE, make_images, own_outputs
from safetensors.torch import load_file, save_file

# Each config's model in timm, and its last layer.
MODELS = {
    "mobilenetv2": ("mobilenetv2_100.ra_in1k", "classifier"),
    "mobilenetv3": ("mobilenetv3_large_100.ra_in1k", "classifier"),
    "efficientnet-b0": ("efficientnet_b0.ra_in1k", "classifier"),
    "convnext": ("convnext_tiny.fb_in1k", "head.fc"),
    "convnext-atto": ("convnext_atto.d2_in1k", "head.fc"),
}


def perturb(model: torch.nn.Module, images: torch.Tensor) -> None:
    """Makes every norm, bias and branch count, and gives batch norms statistics that keep the signal alive."""
    for name, tensor in model.named_parameters():
        if name.endswith(".gamma"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.dim() == 1:
            tensor.add_(0.1 * torch.randn_like(tensor))
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    model.train()(torch.cat([images, torch.randn_like(images)]))


def tensor_names(path: str) -> set[str]:
    return {name for name in load_file(path) if not name.startswith("optimizer.") and "num_batches" not in name}


def check(config: str, pretrained: bool) -> bool:
    name, last = MODELS[config]
    torch.manual_seed(1)
    model = timm.create_model(name, pretrained=pretrained)
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    images = (torch.from_numpy(make_images("3x224x224")) / 255 - mean) / std
    if not pretrained:
        perturb(model, images)
    expected = model.eval()(images).numpy()
    save_file(model.state_dict(), "timm.safetensors")

    # The config's own normalisation stays.
    Path("net.ini").write_text(
        f"include = {ROOT}/configs/{config}.ini\nremove = data.resize, data.crop, data.resized_crop\n"
        "[train]\nbatch_size = 2\nmicro_batches = 1\naverage = none\n[data]\nformat = idx\nkeep_overlap = true\n"
    )
    flags = ["-c", "net.ini", "-w", "timm.safetensors", *IDX_FILES]
    difference = np.abs(own_outputs([last], *flags, "--quiet")[last] - expected).max() / np.abs(expected).max()
    command = [str(BUILD / "ctrain"), *flags, *ON_CPU, "--steps", "1", "-o", config]
    messages = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    names = tensor_names("timm.safetensors")
    faults = [line for line in messages.splitlines() if "warning" in line]
    if f"{len(names)} tensors loaded, 0 fresh, 0 unused" not in messages:
        faults.append("not every tensor loads")
    faults += [f"only one side has {odd}" for odd in sorted(names ^ tensor_names(f"{config}/last.safetensors"))]
    agrees = bool(difference <= TOLERANCE) and not faults
    print(f"{'ok  ' if agrees else 'FAIL'} {config}: {len(names)} tensors, logits off by {difference:.2g}", flush=True)
    for fault in faults:
        print(f"    {fault}")
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configs", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--pretrained", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        os.chdir(folder)
        results = [check(config, arguments.pretrained) for config in arguments.configs]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
