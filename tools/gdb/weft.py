"""Shows Weft's fibers in gdb, in a live process or a core file.

    (gdb) source tools/gdb/weft.py
    (gdb) weft fibers         the tree of fibers, and what each waits for
    (gdb) weft bt             the same, with every stack
    (gdb) weft bt FIBER       the stacks of the fibers with that name or address

It needs only the program's symbol table, and changes nothing in the process.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import gdb
import gdb.unwinder

# What switch.S leaves at a parked fiber's stack pointer, word by word, and its size.
SAVED_REGISTERS: dict[str, tuple[list[str], int]] = {
    "i386:x86-64": (["", "r15", "r14", "r13", "r12", "rbx", "rbp", "pc"], 64),
    "aarch64": ([f"x{number}" for number in range(19, 30)] + ["pc"], 176),
}


class Table(NamedTuple):
    """DebuggerTable, in debugger.cc. All but the first two are offsets in a fiber."""

    version: int
    loops: int
    alive_link: int
    stack_pointer: int
    parent: int
    waiting_for: int
    name: int
    site_text: int
    site_line: int


@dataclass
class Fiber:
    address: int
    parent: int
    name: str
    site: str
    loop: int
    state: str
    thread: int
    stack_pointer: int


def words(address: int, count: int) -> tuple[int, ...]:
    memory = gdb.selected_inferior().read_memory(address, 8 * count)
    return struct.unpack(f"<{count}Q", bytes(memory))


def word(address: int) -> int:
    return words(address, 1)[0]


def text(address: int) -> str:
    pointer = gdb.Value(address).cast(gdb.lookup_type("char").pointer())
    return str(pointer.string(errors="replace"))


def read_table() -> Table:
    try:
        address = int(gdb.parse_and_eval("(unsigned long) &weft_debugger"))
    except gdb.error as error:
        raise gdb.GdbError("This program does not use Weft's fibers, or it is stripped.") from error
    table = Table(*words(address, len(Table._fields)))
    if table.version != 2:
        raise gdb.GdbError("Use the weft.py of the Weft that this program was built with.")
    return table


def read_site(table: Table, fiber: int) -> str:
    where = text(word(fiber + table.site_text))
    line = word(fiber + table.site_line) & 0xFFFFFFFF
    return f"at {where}:{line}" if line else f"for {where.partition('F = ')[2].removesuffix(']')}"


def read_fibers() -> Iterator[Fiber]:
    table = read_table()
    entry = table.loops
    while entry:
        entry, loop, head, thread, running = words(entry, 5)
        link = word(head)
        # A process that stopped while changing the list can show a null link.
        while link not in (head, 0):
            fiber = link - table.alive_link
            if running and word(running) == fiber:
                state = "running"
            elif not word(fiber + table.waiting_for):
                state = "ready"
            else:
                state = f"waiting for {text(word(fiber + table.waiting_for))}"
            yield Fiber(
                address=fiber,
                parent=word(fiber + table.parent),
                name=text(fiber + table.name) or "unnamed",
                site=read_site(table, fiber),
                loop=loop,
                state=state,
                thread=thread,
                stack_pointer=word(fiber + table.stack_pointer),
            )
            link = word(link)


def in_tree_order(fibers: list[Fiber]) -> Iterator[tuple[Fiber, int]]:
    known = {fiber.address for fiber in fibers}
    children: dict[int, list[Fiber]] = {}
    for fiber in fibers:
        children.setdefault(fiber.parent if fiber.parent in known else 0, []).append(fiber)
    pending = [(root, 0) for root in reversed(children.get(0, []))]
    while pending:
        fiber, depth = pending.pop()
        yield fiber, depth
        pending += [(child, depth + 1) for child in reversed(children.get(fiber.address, []))]


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class Graft(gdb.unwinder.Unwinder):
    """Says that the thread's innermost frame was called by a parked fiber.

    A core file's registers cannot be set, but gdb can be led on to another stack this way.
    """

    def __init__(self) -> None:
        super().__init__("weft")
        self.innermost: tuple[int, int] | None = None
        self.stack_pointer = 0

    def __call__(self, frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if self.innermost is None:
            return None
        sp, pc = frame.read_register("sp"), frame.read_register("pc")
        if (int(sp), int(pc)) != self.innermost:
            return None
        names, size = SAVED_REGISTERS[frame.architecture().name()]
        saved = [
            *zip(names, words(self.stack_pointer, len(names))),
            ("sp", self.stack_pointer + size),
        ]
        caller = frame.create_unwind_info(FrameId(gdb.Value(self.stack_pointer).cast(sp.type), pc))
        for name, value in saved:
            if name:
                caller.add_saved_register(name, gdb.Value(value).cast(sp.type))
        return caller


GRAFT = Graft()


def describe_frames(frame: gdb.Frame | None) -> list[str]:
    lines: list[str] = []
    while frame is not None and len(lines) < 200:
        source = frame.find_sal()
        place = f" at {source.symtab.filename}:{source.line}" if source.symtab else ""
        lines.append(f"#{len(lines):<2} {frame.pc():#x} {frame.name() or '??'}{place}")
        frame = frame.older()
    return lines


def running_stack(fiber: Fiber) -> list[str]:
    threads = [each for each in gdb.selected_inferior().threads() if each.ptid[1] == fiber.thread]
    if not threads:
        return ["its thread has another id here; see `thread apply all bt`"]
    selected = gdb.selected_thread()
    threads[0].switch()
    try:
        return describe_frames(gdb.newest_frame())
    finally:
        selected.switch()


def parked_stack(fiber: Fiber) -> list[str]:
    if fiber.stack_pointer == 0:  # A fiber of a burst gets its stack when it first runs.
        return []
    frame = gdb.newest_frame()
    GRAFT.innermost = (int(frame.read_register("sp")), int(frame.read_register("pc")))
    GRAFT.stack_pointer = fiber.stack_pointer
    gdb.invalidate_cached_frames()
    try:
        own: gdb.Frame | None = gdb.newest_frame()
        while own is not None and own.type() == gdb.INLINE_FRAME:
            own = own.older()
        return describe_frames(own.older() if own else None)
    finally:
        GRAFT.innermost = None
        gdb.invalidate_cached_frames()


def show(with_stacks: bool, only: str = "") -> None:
    try:
        fibers = list(read_fibers())
    except gdb.MemoryError as error:
        raise gdb.GdbError(
            f"{error}. gcore leaves fibers' stacks out; attach, or use a core from the kernel."
        ) from error
    shown = [
        (fiber, depth)
        for fiber, depth in in_tree_order(fibers)
        if only in ("", fiber.name, f"{fiber.address:#x}")
    ]
    if not shown:
        raise gdb.GdbError(f"There is no fiber {only}." if only else "There are no fibers.")
    for fiber, depth in shown:
        indent = "" if only else "  " * min(depth, 32)
        print(
            f'{indent}fiber {fiber.address:#x} "{fiber.name}" (spawned {fiber.site})'
            f" on loop {fiber.loop}: {fiber.state}"
        )
        if with_stacks:
            for line in running_stack(fiber) if fiber.state == "running" else parked_stack(fiber):
                print(f"{indent}  | {line}")


class Weft(gdb.Command):
    """Commands for Weft's fibers."""

    def __init__(self) -> None:
        super().__init__("weft", gdb.COMMAND_STACK, prefix=True)


class Fibers(gdb.Command):
    """List the fibers as a tree, with what each waits for."""

    def __init__(self) -> None:
        super().__init__("weft fibers", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        show(with_stacks=False)


class Backtrace(gdb.Command):
    """Print fibers' stacks: weft bt [NAME | ADDRESS]."""

    def __init__(self) -> None:
        super().__init__("weft bt", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        show(with_stacks=True, only=argument.strip().strip('"'))


gdb.unwinder.register_unwinder(None, GRAFT, replace=True)
Weft()
Fibers()
Backtrace()
