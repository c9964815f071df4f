"""What one PE program claims at comptime: task ids, queues, colours and exported names."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from f2wse.csl import chips
from f2wse.csl.errors import CslError, Position
from f2wse.csl.routes import ColorConfig
from f2wse.csl.scopes import Function, Settings
from f2wse.csl.typed import Variable


class Binding(NamedTuple):
    kind: str  # local, data or control
    function: Function
    at: Position


class Queue(NamedTuple):
    color: int | None
    at: Position


class Export(NamedTuple):
    symbol: Variable
    at: Position


@dataclass(eq=False)
class Resources:
    settings: Settings
    tasks: dict[int, Binding] = field(default_factory=dict)
    activated: set[int] = field(default_factory=set)
    blocked: dict[int, bool] = field(default_factory=dict)  # where a comptime block overrides the default
    input_queues: dict[int, Queue] = field(default_factory=dict)
    output_queues: dict[int, Queue] = field(default_factory=dict)
    colors: dict[int, tuple[ColorConfig, Position]] = field(default_factory=dict)
    exports: dict[str, Export] = field(default_factory=dict)
    handlers: dict[tuple[str, int], Function] = field(default_factory=dict)  # teardown or empty queue
    uses_memcpy: bool = False
    host_inputs: set[int] = field(default_factory=set)  # colours of streaming memcpy
    host_outputs: set[int] = field(default_factory=set)

    def bind(self, task_id: int, binding: Binding) -> None:
        if task_id in self.tasks:
            raise CslError(f"task ID '{task_id}' bound to more than one task")
        if self.uses_memcpy and task_id in chips.MEMCPY_TASKS:
            raise CslError(f"task ID '{task_id}' bound to more than one task: memcpy uses it")
        if self.uses_memcpy and task_id in chips.CONTESTED_TASKS:
            self.settings.contested(binding.at, f"task ID {task_id}")
        self.tasks[task_id] = binding

    def id_of(self, function: Function) -> int:
        ids = [task_id for task_id, binding in self.tasks.items() if binding.function is function]
        if len(ids) != 1:
            raise CslError(f"task '{function.tree.name}' must be bound to exactly one task ID")
        return ids[0]

    def initialize(self, is_input: bool, number: int, queue: Queue) -> None:
        chip = self.settings.chip
        queues = self.input_queues if is_input else self.output_queues
        name = f"{'input' if is_input else 'output'} queue {number}"
        if number in queues:
            raise CslError(f"initialization for this queue has already been set: {name}")
        if self.uses_memcpy and number in (chip.memcpy_input_queues if is_input else (0,)):
            if queue.color is not None:
                raise CslError(f"initialization for this queue has already been set: memcpy uses {name}")
            self.settings.hazard(queue.at, f"memcpy uses {name}")
        if self.uses_memcpy and number in chips.CONTESTED_QUEUES:
            self.settings.contested(queue.at, name)
        queues[number] = queue

    def configure(self, color: int, config: ColorConfig, at: Position) -> None:
        if color in self.colors:
            raise CslError(f"config for this color has already been set: color {color}")
        self.colors[color] = config, at
