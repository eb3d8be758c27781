"""What the writer and the readers of a result's record share. Importing it loads nothing heavy."""

from enum import StrEnum

FORMAT_VERSION = 1
RECORD_NAME = "result.json"
UNKNOWN_MODULE = "unnumbered"


class Verdict(StrEnum):
    """`INCOMPLETE` means that nothing failed, but a required test has no result."""

    PASSED = "passed"
    FAILED = "failed"
    INCOMPLETE = "incomplete"
