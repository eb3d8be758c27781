"""`afcore doctor`."""

from afcore.errors import DeviceError
from aftools.boards.options import need_linux
from aftools.cli import options
from aftools.common.options import print_json


def doctor(emulate: options.EmulateOption = None, json: options.JsonOption = False) -> None:
    """Say which cameras and lenses are here, what is missing, and how to fix it."""
    need_linux()
    from afdrivers.host import Host
    from aftools.boards.diagnosis import diagnose

    host = Host()
    if emulate:
        from aftools.boards.emulated import emulated_host

        host = emulated_host(emulate)
    findings, problem = diagnose(host)
    if json:
        print_json({"ready": problem is None, "findings": [f._asdict() for f in findings]})
    for verdict, what, fix in () if json else findings:
        print(f"{verdict:8} {what}")
        if fix:
            print(" " * 9 + f"fix: {fix}".replace("\n", "\n" + " " * 14))
    if problem:
        raise DeviceError(problem)
