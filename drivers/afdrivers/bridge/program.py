"""Running the user's program as if afcore were not in between."""

import os
import re
import resource
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from afcore.errors import InputError
from afdrivers.bridge.installation import LOADER, BridgeStatus

_FORWARDED = frozenset(
    {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
    | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
)
_SI_KERNEL = 0x80


def preloading(status: BridgeStatus) -> dict[str, str]:
    """The environment that has a program load the bridge, after whatever it already preloads."""
    loader = str(status.folder / LOADER)
    if re.search(r"[\s:$]", loader):
        raise InputError(
            f"LD_PRELOAD cannot name {loader}, which has a space, colon or dollar sign: "
            "set AFCORE_BRIDGE_DIR to another folder, and build again"
        )
    return {"LD_PRELOAD": " ".join(filter(None, [os.environ.get("LD_PRELOAD"), loader]))}


class Program:
    """It holds signals for `run`, so make it before any thread starts, as importing numpy does."""

    def __init__(self, command: Sequence[str]) -> None:
        path = shutil.which(command[0])
        if path is None:
            raise InputError(f"cannot run {command[0]!r}: no such program, or it is not executable")
        self._path, self._command = path, list(command)
        self._signals = {n for n in _FORWARDED if signal.getsignal(n) is not signal.SIG_IGN}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignoring it would lose the exit status
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*self._signals, signal.SIGCHLD})

    def run(self, environment: Mapping[str, str]) -> int:
        """Run it with these variables added. Returns its status, or minus its fatal signal."""
        try:
            pid = os.posix_spawn(
                self._path,
                self._command,
                {**os.environ, **environment},
                setsigmask=self._mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        except OSError as error:
            raise InputError(f"cannot run {self._command[0]!r}: {error.strerror}") from error
        _release_pipes()
        early = signal.sigpending()
        while True:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            received = signal.sigwaitinfo({*self._signals, signal.SIGCHLD})
            number = received.si_signo
            # A key such as Ctrl-C signals the whole process group, so the program has it already.
            typed = received.si_code == _SI_KERNEL and number in (signal.SIGINT, signal.SIGQUIT)
            if number != signal.SIGCHLD and (not typed or number in early):
                os.kill(pid, number)
            early.discard(signal.Signals(number))


def exit_like(status: int) -> NoReturn:
    """End this process as the program ended: with its status, or by its signal."""
    sys.stderr.flush()
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)  # a kernel may still be compiling


def _release_pipes() -> None:
    """The other end of a pipe must see it close when the program closes it."""
    with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
        for descriptor in (0, 1):
            os.dup2(nothing.fileno(), descriptor)
