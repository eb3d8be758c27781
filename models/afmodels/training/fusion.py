"""The command `python -m afmodels.training.fusion OUT.onnx`, which trains `FusionNetwork`."""

from afmodels.stacking.training import train
from afmodels.training.command import run_training

if __name__ == "__main__":
    run_training(train)
