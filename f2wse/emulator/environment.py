"""The environment variables that steer the emulator."""

import os

SEED = "F2WSE_EMULATOR_SEED"
STATS = "F2WSE_EMULATOR_STATS"
STRICT = "F2WSE_EMULATOR_STRICT"
TIMELINE = "F2WSE_EMULATOR_TIMELINE"


def is_strict() -> bool:
    return os.environ.get(STRICT, "0") not in ("", "0")


def watched_pe() -> tuple[int, int] | None:
    """The PE whose timeline is wanted. Raises ValueError unless the variable is empty or `x,y`."""
    value = os.environ.get(TIMELINE, "")
    if not value:
        return None
    x, y = map(int, value.split(","))
    return x, y


def seed() -> str | None:
    """None asks for the nominal schedule, which is the one whose cycles mean something."""
    value = os.environ.get(SEED, "")
    return None if value in ("", "0") else value
