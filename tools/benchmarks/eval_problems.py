"""`afcore eval`: Learning to Autofocus's problems on simulated stacks, and real deblurring."""

import subprocess
import sys
import tempfile

from aftools.common.captures import DATA


def main() -> None:
    """Run the commands that a user would."""
    commands = (
        ["simulate", DATA / "middlebury", "-o", "set", "--size", "512x384", "--light", "100"],
        ["eval", "set"],
        ["eval", DATA / "pixel4", "--problem", "deblur"],
    )
    with tempfile.TemporaryDirectory() as scratch:
        for command in commands:
            words = [sys.executable, "-m", "aftools", *map(str, command)]
            subprocess.run(words, cwd=scratch, check=True)


if __name__ == "__main__":
    main()
