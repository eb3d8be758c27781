"""The problems of Learning to Autofocus, on simulated stacks of the Middlebury scenes."""

import subprocess
import sys
import tempfile

from aftools.common.captures import DATA


def main() -> None:
    """Run the two commands that a user would."""
    with tempfile.TemporaryDirectory() as scratch:
        simulate = ["simulate", str(DATA / "middlebury"), "-o", "set", "--size", "512x384"]
        for command in ([*simulate, "--light", "100"], ["eval", "set"]):
            subprocess.run([sys.executable, "-m", "aftools", *command], cwd=scratch, check=True)


if __name__ == "__main__":
    main()
