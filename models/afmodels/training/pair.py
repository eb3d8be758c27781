"""The command `python -m afmodels.training.pair OUT.onnx`, which trains `PairNetwork`."""

from afmodels.pair.training.run import train
from afmodels.training.command import run_training

if __name__ == "__main__":
    run_training(train)
