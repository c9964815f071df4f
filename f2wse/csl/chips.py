"""The resources of each chip, and what the memcpy library takes from them."""

from typing import NamedTuple


class Chip(NamedTuple):
    name: str
    input_depths: tuple[int, ...]  # in words, by queue id
    output_depths: tuple[int, ...]
    local_tasks: range
    switch_colors: frozenset[int]
    memcpy_input_queues: tuple[int, ...]
    memcpy_bytes: int  # code and data of a minimal memcpy program

    @property
    def is_wse3(self) -> bool:
        return self.name == "wse3"


COLORS = 24
TASKS = 64
MICROTHREADS = 8
FILTERS = 6
PE_BYTES = 49152
ENDLESS = 0x7FFF  # a DSD of this length never ends

MEMCPY_COLORS = (21, 22, 23)
MEMCPY_TASKS = (21, 22, 23, 27, 28, 29, 30, 33, 34, 35, 36, 37)
# Not documented as memcpy's, and SDK examples take some of them. But users have met clashes with each.
CONTESTED_COLORS = (20,)
CONTESTED_TASKS = (24, 40)
CONTESTED_QUEUES = (1,)

CHIPS = {
    "wse2": Chip(
        name="wse2",
        input_depths=(6, 6, 4, 4, 2, 2, 2, 2),
        output_depths=(2, 2, 6, 6, 2, 2),
        local_tasks=range(31),
        switch_colors=frozenset(range(COLORS)),
        memcpy_input_queues=(0,),
        memcpy_bytes=3100,
    ),
    "wse3": Chip(
        name="wse3",
        input_depths=(8, 8, 4, 4, 4, 4, 4, 4),
        output_depths=(8,) * 8,
        local_tasks=range(8, 31),
        switch_colors=frozenset([*range(10), 12, 13, 16, 17, 20, 21]),
        memcpy_input_queues=(0, 1),
        memcpy_bytes=4200,
    ),
}

# A direction is an index here. A set of directions is a bit mask of those indices.
DIRECTIONS = ("WEST", "EAST", "SOUTH", "NORTH", "RAMP")
WEST, EAST, SOUTH, NORTH, RAMP = range(5)
