"""Sources of range for a simulated module, and the active-stereo rig's image formation."""

from afsim.assist.rangers import AssistLight, TimeOfFlight

__all__ = ["AssistLight", "TimeOfFlight"]
