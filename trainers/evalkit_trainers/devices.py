"""The device that torch trains on."""

import os

import torch

from evalkit import InputError


def check_device(device: str) -> None:
    """Raise unless torch can use the device, and have this process repeat its results there."""
    if device.startswith("cuda"):
        # cuBLAS reads this when it starts. An operation with no deterministic form gives a warning.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        torch.zeros(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(f'torch cannot use the device "{device}": {error}') from error
    if device.startswith("cuda"):
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.backends.cudnn.benchmark = False
