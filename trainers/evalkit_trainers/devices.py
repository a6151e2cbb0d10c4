"""The device that torch trains on."""

import torch

from evalkit import InputError


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(f'torch cannot use the device "{device}": {error}') from error
