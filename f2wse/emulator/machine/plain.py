"""Short cuts for the two commonest transfers: memory to a neighbour, and the fabric to memory.

They do just what `Transfer.step` would, in the same order and at the same times, and leave whatever is
unusual to it. The tests hold the two against each other. They are functions and not subclasses, because
Python is much faster where a line of code meets only one class.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from f2wse.emulator.machine.buffers import Words

if TYPE_CHECKING:
    from f2wse.emulator.machine.transfers import Transfer


def send_whole(send: Transfer) -> bool:
    """Copies memory onto a route that has no switch, filter or multicast. False if it has to go in parts."""
    count, queue, port = send.left, send.queue, send.port
    if send.done or queue.count or port.count or port.notify:
        return False
    receive = port.consumer
    if receive is None:
        room = queue.capacity + port.capacity
        if count > room:
            send.stalled = queue.stalled = True
            send.ahead = room
            return True
    elif receive.left != count or receive.done or not receive.is_plain_receive:
        return False
    core, delay = send.core, port.delay
    events = core.events
    first = events.now - (send.ahead + delay) if send.ahead else events.now
    if first < send.time:
        first = send.time
    end = core.book(send.plan, count, first, first)
    send.done, send.left = count, 0
    if core.backlog_objects & send.plan.objects:
        core.catch_up()
    if receive is None:
        queue.room()
        end = queue.push(send.view.flatten(), first + 1.0, end, ())
    else:
        receive_whole(receive, send.view, first + 1.0 + delay, end + delay, send.plan.layout)
        if count > port.capacity:
            accepted = receive.time - port.capacity - delay - queue.capacity
            if accepted > end:
                end = accepted
    send.time = end
    end += core.transfer_end
    events.at(end if end > core.clock else core.clock, send.finish_plain_send)
    return True


def receive_whole(receive: Transfer, words: Words, arrives: float, ends: float, layout: str | None) -> None:
    """Stores all the words, or combines them with memory. They may be a view of the sender's memory."""
    core, plan, port = receive.core, receive.plan, receive.port
    events = core.events
    first = events.now if events.now > receive.time else receive.time
    receive.done = count = receive.left
    receive.left, port.consumer = 0, None
    receive.time = end = core.book(
        plan, count, arrives if arrives > first else first, ends if ends > first else first
    )
    if core.backlog_objects & plan.objects:
        core.catch_up()
    if layout and layout is plan.layout:
        receive.view[...] = words
    else:
        plan.transfer(core.views, words)  # type: ignore[misc]
    end += core.transfer_end
    events.at(end if end > core.clock else core.clock, receive.finish_plain_receive)
    for feeder in port.feeders:
        if feeder.stalled:
            port.wake_feeders()
