"""The command line of the training scripts that take only an output."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path


def run_training(train: Callable[..., object]) -> None:
    """Call `train` with the output that the command line names, and print its loss as it goes."""
    parser = ArgumentParser()
    parser.add_argument("output", type=Path, metavar="OUT.onnx")
    train(
        parser.parse_args().output, report=lambda step, loss: print(step, f"{loss:.3f}", flush=True)
    )
