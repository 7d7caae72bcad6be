"""Profile likelihood: its exact limits, its curve, and their small-sample correction."""

from linkwise.inference.profile.limits import profile_limits

__all__ = ["profile_limits"]
