"""The configuration of one colour in one router. Plain data, shared by the checker and the emulator."""

from typing import NamedTuple


class Route(NamedTuple):
    rx: int  # masks of directions
    tx: int


class Filter(NamedTuple):
    kind: str  # counter, sparse_counter or range
    count_data: bool = False
    count_control: bool = False
    filter_control: bool = False
    init_counter: int = 0
    limit1: int = 0
    limit2: int = 0
    max_counter: int = 0
    min_idx: int = 0
    max_idx: int = 0


class ColorConfig(NamedTuple):
    routes: Route
    switches: tuple[Route | None, ...] = ()  # what positions 1 to 3 change; an empty side is kept
    ring_mode: bool = False
    start_position: int = 0
    pop_mode: str = "no_pop"
    filter: Filter | None = None
    swap_x: bool = False
    swap_y: bool = False
    teardown: bool = False


def route_of_bits(bits: int) -> Route:
    """The encoding of `<directions>` and of the configuration registers."""
    return Route(rx=bits >> 5 & 31, tx=bits & 31)
