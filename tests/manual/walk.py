"""Run every example on one page of the manual, in order, in the current folder.

    python walk.py PAGE.md DATA_FOLDER

The board is emulated. Jobs that would run for minutes, or for ever, are cut short by options.
"""

import io
import re
import runpy
import shlex
import sys
from pathlib import Path

import example_files
import pytest

from afcore import Autofocus, CameraProfile, FocusLoop
from afcore.io.position_tables import read_position_table
from afdrivers.host import Host
from aftools import cli
from aftools.boards.emulated import emulated_host
from aftools.rig.rig_file import read_rig

ROOT = Path(__file__).parents[2]
SHORTER = {
    "afcore run": "--frames 30",
    "afcore train": "--steps 2 --batch 8 --exposures 30 --patches 1",
    "afcore lens optimise": "--effort 0.01",
    "afcore simulate": "--scenes 2 --size 256x128",
    "afcore eval": "--jobs 1 --patches 1",
    "afcore calibrate --hand-held": "--camera sim",
    "python tools/benchmarks/frames_to_focus.py": "--episodes 3 --rows no-phase",
}
# .ci/run does the first, the live view's tests the second, and the rest administer a Pi.
ELSEWHERE = ("make ", "pip install", "afcore serve", "curl ", "sudo ", "python3 -m venv", ".venv/")
ELSEWHERE += ("afcore attach", "afcore bridge")  # the bridge's tests run these on a stand-in IPA


def run_command(*words):
    sys.argv, sys.stdin = list(words), io.StringIO("\n" * 50)
    print("$", shlex.join(words), flush=True)
    try:
        if words[0] == "python":
            sys.argv = list(words[1:])
            runpy.run_path(str(ROOT / words[1]), run_name="__main__")
        else:
            assert words[0] == "afcore"
            cli.main()
    except SystemExit as done:
        assert not done.code, f"{shlex.join(words)} exited with {done.code}"


class Page:
    def __init__(self, data):
        self.makers = example_files.makers(data, lambda *words: run_command("afcore", *words))
        module = example_files.module()
        frame = module.camera.read()
        # What the snippets take as given.
        self.names = {"profile": module.profile, "frame": frame}
        self.names |= {"left": frame.left, "right": frame.right}
        self.names["loop"] = FocusLoop(module.camera, module.lens, Autofocus(module.profile))

    def provide(self, text):
        for name, make in self.makers.items():
            read = re.search(rf"(?<![\w/-])(?<!-o ){re.escape(name)}(?![\w.])", text)
            if read and not Path(name).exists():
                make(name)

    def shell(self, line):
        for command in line.split("&&"):
            words = shlex.split(command, comments=True)
            text = " ".join(words)
            if text.startswith(ELSEWHERE):
                named = [word for word in words if word.startswith(("drivers/", "tools/"))]
                assert all((ROOT / path).exists() for path in named), text
                return
            if words:
                self.provide(text)
                extra = " ".join(more for start, more in SHORTER.items() if text.startswith(start))
                run_command(*words, *extra.split())

    def python(self, code):
        self.provide(code)
        board = "webcam" if "/dev/video" in code else "pi5"
        Host.__new__ = lambda _: emulated_host(board)
        print(code, flush=True)
        if "def test_" in code:
            Path("test_example.py").write_text(code)
            assert pytest.main(["-q", "test_example.py", "--rig", "sim"]) == 0
        else:
            exec(code, self.names)

    def toml(self, text):
        Path("example.toml").write_text(text)
        (read_rig if "[camera]" in text else CameraProfile.load)(Path("example.toml"))


def main(path, data):
    page, text = Page(Path(data)), Path(path).read_text(encoding="utf-8")
    Host.__new__ = lambda _: emulated_host("pi5")
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language in ("sh", "console"):
            for line in block.replace("\\\n", "").splitlines():
                if language == "sh" or line.startswith("$ "):
                    page.shell(line.removeprefix("$ "))
        elif language in ("python", "toml"):
            getattr(page, language)(block)
        elif language == "csv":
            Path("example.csv").write_text(block)
            assert read_position_table(Path("example.csv"))
        else:
            assert language == "text", f"nothing runs a block of {language!r}"


if __name__ == "__main__":
    main(*sys.argv[1:])
