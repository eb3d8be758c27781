"""Counting the faults that a driver rides out, without flooding the log."""

import logging
from collections import Counter

_log = logging.getLogger("afdrivers")


class FaultLog:
    """Counts faults by kind, and logs the 1st, 10th, 100th and so on of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def note(self, kind: str, message: str) -> None:
        """Take in one fault. `kind` comes from a fixed set, so the counts stay small."""
        self.counts[kind] += 1
        count = self.counts[kind]
        if count == 1:
            _log.warning("%s", message)
        elif str(count).rstrip("0") == "1":
            _log.warning("%s (%d times so far)", message, count)
