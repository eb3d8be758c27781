"""The errors that afcore raises on purpose. Their messages are written for users."""


class AfcoreError(Exception):
    """Base of every deliberate error. The command prints it as one line and exits 2."""


class InputError(AfcoreError, ValueError):
    """An argument, frame, profile or file that cannot be used."""


class DeviceError(AfcoreError):
    """A device that is missing, refuses a command or has gone away."""


class FrameTimeoutError(DeviceError):
    """No frame came in time. The camera may still recover."""


class EndOfFramesError(AfcoreError):
    """A finite source, such as a recording, has no more frames."""
