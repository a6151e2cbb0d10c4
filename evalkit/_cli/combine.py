"""``evalkit combine``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import command
from evalkit._text.printing import Printed


@dataclass(frozen=True, repr=False)
class Combination(Printed):
    """What ``evalkit combine`` prints."""

    throw: str
    peg: str
    file: str

    def _text(self) -> str:
        return f"{self.file} plays cribbage: it throws as {self.throw} and pegs as {self.peg}."


@command
@click.option("--throw", required=True, metavar="PLAYER", help="A player of cribbage-throw.")
@click.option("--peg", required=True, metavar="PLAYER", help="A player of cribbage-pegging.")
@click.option("--out", required=True, metavar="FILE.safetensors", help="The policy file to write.")
@click.option("--overwrite", is_flag=True, help="Replace a file of that name.")
def combine(workspace: Path, throw: str, peg: str, out: str, overwrite: bool) -> Any:
    """Join a thrower and a pegger into one player of cribbage.

    Each is a built-in player, a policy file, or a checkpoint STUDY/ARM/SEED.
    """
    evalkit.combine(throw=throw, peg=peg, out=out, overwrite=overwrite, workspace=workspace)
    return Combination(throw=throw, peg=peg, file=out)
