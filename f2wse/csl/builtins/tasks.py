"""Builtins for colours, queues and tasks as resources: ids, bindings, activation and blocking."""

from __future__ import annotations

from f2wse.csl import chips
from f2wse.csl import types as t
from f2wse.csl.builtins.registry import Arguments, Fields, builtin
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.resources import Binding, Queue
from f2wse.csl.scopes import Function
from f2wse.csl.typed import NOTHING, Const, Convert, Expr, Intrinsic

_KINDS = {"local": t.LOCAL_TASK, "data": t.DATA_TASK, "control": t.CONTROL_TASK}


def _id_in(args: Arguments, allowed: range, what: str, type_: t.Type) -> Expr:
    number = args.value(0)
    if not isinstance(number, Const) and type_ is t.UT_ID:
        raise CslError("DSD op setting must be comptime: a microthread ID cannot be a run-time value")
    if not isinstance(number, Const) and isinstance(number.type, t.Int):
        return Convert(type_, number, bitwise=True)
    value = args.integer(0)
    if value not in allowed:
        raise CslError(f"expected {what} ID in the range [{allowed.start},{allowed.stop}), got: {value}")
    return Const(type_, value)


@builtin("get_color", 1)
def _get_color(args: Arguments) -> Expr:
    return _id_in(args, range(chips.COLORS), "color", t.COLOR)


@builtin("get_local_task_id", 1)
def _get_local_task_id(args: Arguments) -> Expr:
    return _id_in(args, args.chip.local_tasks, "task", t.LOCAL_TASK)


@builtin("get_control_task_id", 1)
def _get_control_task_id(args: Arguments) -> Expr:
    return _id_in(args, range(chips.TASKS), "task", t.CONTROL_TASK)


@builtin("get_data_task_id", 1)
def _get_data_task_id(args: Arguments) -> Expr:
    return Const(t.DATA_TASK, args.constant(0, t.INPUT_QUEUE if args.chip.is_wse3 else t.COLOR).value)


@builtin("get_ut_id", 1)
def _get_ut_id(args: Arguments) -> Expr:
    if not args.chip.is_wse3:
        raise CslError("@get_ut_id is not supported on 'wse2'")
    return _id_in(args, range(chips.MICROTHREADS), "microthread", t.UT_ID)


@builtin("get_input_queue get_output_queue", 1)
def _get_queue(args: Arguments) -> Expr:
    is_input = args.name == "get_input_queue"
    count = len(args.chip.input_depths if is_input else args.chip.output_depths)
    number = args.integer(0)
    if not 0 <= number < count:
        raise CslError(f"maximum {'input' if is_input else 'output'} queue is {count - 1}, got: {number}")
    return Const(t.INPUT_QUEUE if is_input else t.OUTPUT_QUEUE, number)


@builtin("initialize_queue", 1, 2)
def _initialize_queue(args: Arguments) -> Expr:
    resources, queue = args.comptime_resources(), args.constant(0)
    if queue.type not in (t.INPUT_QUEUE, t.OUTPUT_QUEUE):
        raise CslError(f"expected an input or output queue, got: '{queue.type}'")
    config = args.constant(1) if len(args) == 2 else Const(t.Struct((), ()), ())
    fields = Fields(config, "queue config", ("color", "priority", "ctrl_table_id", "dense_mode"))
    for name in ("ctrl_table_id", "dense_mode"):
        if name in fields:
            raise not_emulated(f"the queue setting '{name}'")
    color = fields.known("color", t.COLOR)
    is_input = queue.type is t.INPUT_QUEUE
    if color is not None and not is_input and not args.chip.is_wse3:
        raise CslError("an output queue cannot be bound to a color on 'wse2'")
    if color is None and (is_input or args.chip.is_wse3):
        raise CslError("missing field 'color' in the queue config")
    resources.initialize(is_input, queue.value, Queue(color, args.at))
    return NOTHING


@builtin("bind_local_task bind_data_task bind_control_task", 2)
def _bind_task(args: Arguments) -> Expr:
    resources, task = args.comptime_resources(), args.constant(0)
    kind = args.name.split("_")[1]
    if not isinstance(task.type, t.Signature) or not task.type.is_task:
        raise CslError(f"non-task provided as the task argument of {args.name}")
    parameters = task.type.parameters
    if kind == "local" and parameters:
        raise CslError("a local task cannot have parameters")
    if kind == "data" and not parameters:
        raise CslError("a data task needs at least one parameter")
    numeric = all(isinstance(p, t.Int | t.Float) and p.size in (2, 4) for p in parameters)
    if not numeric or sum(map(t.size_of, parameters)) > 4:
        raise CslError("the parameters of a task must be 16- or 32-bit numbers that fit in one wavelet")
    if task.type.result is not t.VOID:
        raise CslError("a task must return void")
    resources.bind(args.constant(1, _KINDS[kind]).value, Binding(kind, task.value, args.at))
    return NOTHING


def task_id(args: Arguments, value: Expr, action: str) -> Expr:
    """The slot in the task table that `activate`, `block` or `unblock` acts on."""
    resources = args.resources()
    if isinstance(value, Const) and isinstance(value.value, Function) and value.value.tree.is_task:
        number = resources.id_of(value.value)
        value = Const(_KINDS[resources.tasks[number].kind], number)
    if action == "activate":
        if value.type is not t.LOCAL_TASK:
            raise CslError(f"expected type 'local_task_id', got: '{value.type}'")
        if isinstance(value, Const) and not args.scope.comptime and value.value not in resources.tasks:
            raise CslError(f"task ID '{value.value}' is activated but no task is bound to it")
    elif value.type is t.UT_ID:
        raise not_emulated("blocking a microthread")
    elif value.type not in (t.LOCAL_TASK, t.DATA_TASK, t.INPUT_QUEUE if args.chip.is_wse3 else t.COLOR):
        raise CslError(f"cannot {action} a value of type '{value.type}' on '{args.chip.name}'")
    return Const(t.U16, value.value) if isinstance(value, Const) else value


@builtin("activate block unblock", 1)
def _signal(args: Arguments) -> Expr:
    slot = task_id(args, args.value(0), args.name)
    if not args.scope.comptime:
        return Intrinsic(t.VOID, args.name, (slot,))
    if not isinstance(slot, Const):
        raise CslError("expected a comptime-known value, got a run-time value")
    if args.name == "activate":
        args.resources().activated.add(slot.value)
    else:
        args.resources().blocked[slot.value] = args.name == "block"
    return NOTHING


@builtin("set_teardown_handler set_empty_queue_handler", 2)
def _set_handler(args: Arguments) -> Expr:
    resources = args.comptime_resources()
    kind, type_ = ("teardown", t.COLOR) if "teardown" in args.name else ("empty_queue", t.OUTPUT_QUEUE)
    key = kind, args.constant(1, type_).value
    if key in resources.handlers:
        raise CslError(f"@{args.name} was already called for this {type_}")
    resources.handlers[key] = args.constant(0, t.Signature((), t.VOID)).value
    return NOTHING


@builtin("queue_flush", 1)
def _queue_flush(args: Arguments) -> Expr:
    args.require_run_time()
    if not args.chip.is_wse3:
        raise CslError("@queue_flush is not supported on 'wse2'")
    return Intrinsic(t.VOID, "flush_queue", (Const(t.U16, args.constant(0, t.OUTPUT_QUEUE).value),))
