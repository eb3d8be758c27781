"""What a new user tries first, on an installed afcore whose folder is read-only."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import afcore
from afdrivers import find_profile

CHECKOUT = Path(__file__).parents[1]
PACKAGES = ("afcore", "drivers/afdrivers", "sim/afsim", "models/afmodels", "tools/aftools")
INSTALLED = Path(afcore.__file__).parents[1]
AFCORE = str(Path(sys.executable).with_name("afcore"))


def check_files() -> None:
    """Package data vanishes from a wheel without a word."""
    assert not INSTALLED.is_relative_to(CHECKOUT) and not os.access(INSTALLED / "afcore", os.W_OK)
    for package in map(Path, PACKAGES):
        listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", str(package)]
        for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).splitlines():
            assert (INSTALLED / Path(name).relative_to(package.parent)).is_file(), name
    assert find_profile("camera-module-3").has_optics


def check_demo() -> None:
    """With each way of reading phase. It exits 1 unless it focuses."""
    for estimator in ("ancc", "mobilenet"):
        assert json.loads(
            subprocess.check_output([AFCORE, "demo", "--json", "--estimator", estimator])
        )


def check_missing_extra() -> None:
    """One line says what to install."""
    done = subprocess.run([AFCORE, "train", "-o", "a.onnx"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "[train]" in done.stderr


def check_live_view() -> None:
    """The page, all that it links to, and a search."""
    command = [AFCORE, "serve", "--camera", "sim", "--port", "0"]
    fetch = build_opener(ProxyHandler({})).open
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout or () if line.startswith("Open"))
            (address,) = re.findall(r"http://127\.0\.0\.1:\d+/", line)
            links = re.findall(r'(?:src|href)="(/?static/[^"]+)', fetch(address).read().decode())
            assert links and all(fetch(urljoin(address, link)).read() for link in links)
            assert json.load(fetch(f"{address}api/focus", b"{}", 120))["state"] == "focused"
        finally:
            server.terminate()


if __name__ == "__main__":
    for check in (check_files, check_demo, check_missing_extra, check_live_view):
        check()
    print(f"afcore works as installed, on Python {sys.version.split()[0]}")
