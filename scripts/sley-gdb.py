"""gdb commands for sley's tasks, in a live process or a core file.

    (gdb) source PREFIX/share/sley/sley-gdb.py
    (gdb) sley tasks
    (gdb) sley bt 3

They only read memory, and need the library's debug information.
"""

import os
import struct as binary
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gdb  # type: ignore
from gdb.unwinder import Unwinder, register_unwinder  # type: ignore

Value = Any  # gdb.Value

PT_LOAD = 1
BRANCHES = {"all_of", "any_of", "all_ok", "any_ok", "sequence"}

# What context.S leaves at a saved stack pointer: the frame's size, and its words.
SAVED = {
    "i386:x86-64": (56, ["r15", "r14", "r13", "r12", "rbx", "rbp", "pc"]),
    "aarch64": (160, ["x29", "pc", *(f"x{number}" for number in range(19, 29))]),
}


def cast(pointer: Value, struct: str) -> Value:
    return pointer.cast(gdb.lookup_type(f"struct {struct}").pointer())


def owner(link: Value, struct: str, *path: str) -> Value:
    """The struct whose member, by way of `path`, is at `link`."""
    member = cast(gdb.Value(0), struct)
    for field in path:
        member = member[field]
    return cast(gdb.Value(int(link) - int(member.address)), struct)


def links(linked_list: Value) -> Iterator[Value]:
    link = linked_list["first"]
    while link:
        yield link
        link = link["next"]


def function_name(pointer: Value) -> str:
    text = str(pointer)
    return text[text.find("<") + 1:].rstrip(">") if pointer else ""


def kind(op: Value) -> str:
    return str(op["cls"]["name"].string())


def children(op: Value) -> list[Value]:
    hooks = {function_name(op["cls"][hook]) for hook in ("cancel", "destroy", "child_ended")}
    is_scope = "sley__scope_child_ended" in hooks
    found = []
    if kind(op) == "task":
        found.append(cast(op, "sley__task")["awaited"])
    elif is_scope:
        found.append(cast(op, "sley__scope")["body"])
    elif any(hook.startswith("sley__wrapper_") for hook in hooks):
        found.append(cast(op, "sley__wrapper")["child"])
    if is_scope or kind(op) in BRANCHES:
        members = links(cast(op, "sley__branch")["children"])
        found += [owner(link, "sley_op", "link") for link in members]
    return [child for child in found if child]


def given_name(op: Value) -> str:
    after = cast(op, "sley__wrapper") + 1
    return str(after.cast(gdb.lookup_type("char").pointer()).string(errors="replace"))


@dataclass
class Task:
    loop: Value
    task: Value
    name: str | None

    def thread(self) -> Any:
        thread_id = int(self.loop["inspect"]["thread_id"])
        return next((t for t in gdb.selected_inferior().threads() if t.ptid[1] == thread_id), None)

    def waits_for(self) -> str:
        op = self.task["awaited"]
        while op and kind(op) != "task" and len(below := children(op)) == 1:
            op = below[0]
        return f"waits for {kind(op)}" if op else "ready" if self.task["fn"] else "runs its loop"

    def saved_stack(self) -> int | None:
        """Where its stack was left, or None if its thread is on that stack now."""
        fiber, thread_fiber = self.task["fiber"], self.loop["thread_fiber"].address
        running, call = self.loop["task"], self.loop["call"]
        # Turns nest: a task's first lies inside its starter's, and a callback inside its caller's.
        left = None
        while running or call:
            if not running:
                running, call = call["caller"], call["outer"]
            elif running["fiber"] == fiber:
                return left
            elif running["fiber"] == thread_fiber:
                break
            elif running["fiber"]["parked_before"]:
                left = int(thread_fiber["context"]["sp"])
                break
            else:
                left = int(running["fiber"]["starter"]["sp"])
                running = running["fiber"]["starter_task"]
        return left if fiber == thread_fiber else int(fiber["context"]["sp"])

    def __str__(self) -> str:
        words = [function_name(self.task["fn"]) or "the thread"]
        if self.name is not None:
            words.append(repr(self.name))
        state = "running" if self.loop["task"] == self.task else self.waits_for()
        cancelled = " [cancelled]" if self.task["op"]["flags"] & 1 else ""
        thread_id = int(self.loop["inspect"]["thread_id"])
        return f"thread {thread_id}  {' '.join(words)}: {state}{cancelled}"


def tasks() -> Iterator[Task]:
    try:
        loops = gdb.parse_and_eval("(struct sley__list *)&sley__loops")
    except gdb.error as error:
        raise gdb.GdbError(f"sley is not loaded, or was built without -g: {error}") from None
    for link in links(loops):
        loop = owner(link, "sley_loop", "exit_state", "link")
        pending: list[tuple[Value, str | None]] = [(loop["root"]["branch"]["op"].address, None)]
        while pending:
            op, name = pending.pop()
            if kind(op) == "named":
                name = given_name(op)
            elif kind(op) == "task":
                yield Task(loop, cast(op, "sley__task"), name)
                name = None
            pending += [(child, name) for child in reversed(children(op))]


@dataclass
class FrameId:
    sp: Value
    pc: Value


class Detour(Unwinder):  # type: ignore
    """Makes a parked stack the caller of a thread's newest frame. No register is written."""

    def __init__(self) -> None:
        super().__init__("sley")
        self.newest: tuple[int, int] | None = None
        self.saved = 0

    def __call__(self, frame: Any) -> Any:
        if not self.newest:
            return None
        sp, pc = frame.read_register("sp"), frame.read_register("pc")
        if (int(sp), int(pc)) != self.newest:
            return None
        size, registers = SAVED[frame.architecture().name()]
        words = gdb.Value(self.saved).cast(gdb.lookup_type("unsigned long").pointer())
        info = frame.create_unwind_info(FrameId(gdb.Value(self.saved).cast(sp.type), pc))
        info.add_saved_register("sp", gdb.Value(self.saved + size).cast(sp.type))
        for index, register in enumerate(registers):
            info.add_saved_register(register, words[index].cast(frame.read_register(register).type))
        return info


def backtrace(task: Task, options: str) -> str:
    thread, saved = task.thread(), task.saved_stack()
    if thread:
        thread.switch()
    if saved is None:
        return str(gdb.execute(f"backtrace {options}", to_string=True))
    frame = gdb.newest_frame()
    DETOUR.newest, DETOUR.saved = (int(frame.read_register("sp")), frame.pc()), saved
    try:
        gdb.invalidate_cached_frames()
        frame, foreign = gdb.newest_frame(), 1
        while frame.type() == gdb.INLINE_FRAME:
            frame, foreign = frame.older(), foreign + 1
        text = str(gdb.execute(f"backtrace {options}", to_string=True))
        return text[text.find(f"\n#{foreign} ") + 1:]
    finally:
        DETOUR.newest = None
        gdb.invalidate_cached_frames()


class Sley(gdb.Command):  # type: ignore
    """Look at sley's tasks: `sley tasks`, `sley bt NUMBER`."""

    def __init__(self) -> None:
        super().__init__("sley", gdb.COMMAND_STACK, prefix=True)


class ListTasks(gdb.Command):  # type: ignore
    """List the tasks of every loop. With TEXT, only those whose line has it.
Usage: sley tasks [TEXT]"""

    def __init__(self) -> None:
        super().__init__("sley tasks", gdb.COMMAND_STACK)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        for number, task in enumerate(tasks(), 1):
            if argument in (line := str(task)):
                print(f"{number:<4} {line}")


class Backtrace(gdb.Command):  # type: ignore
    """Show the backtrace of a task from `sley tasks`, or of all. `full` adds local variables.
Usage: sley bt NUMBER|all [full]"""

    def __init__(self) -> None:
        super().__init__("sley bt", gdb.COMMAND_STACK)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        which, _, options = argument.partition(" ")
        chosen = [pair for pair in enumerate(tasks(), 1) if which in ("all", str(pair[0]))]
        if not chosen:
            raise gdb.GdbError("no such task: give a number from `sley tasks`, or `all`")
        selected = gdb.selected_thread()
        try:
            for number, task in chosen:
                print(f"{number:<4} {task}\n{backtrace(task, options)}")
        finally:
            selected.switch()


class Gcore(gdb.Command):  # type: ignore
    """Save a core file with every task's stack, which gcore alone may fail to read.
Usage: sley gcore FILE"""

    def __init__(self) -> None:
        super().__init__("sley gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        if not argument:
            raise gdb.GdbError("give the name of the file to write")
        gdb.execute(f"generate-core-file {argument}")
        with open(os.path.expanduser(argument), "r+b") as core:
            table, size, count = binary.unpack("32xQ14xHH", core.read(58))
            core.seek(table)
            headers = [binary.unpack_from("I4xQQ8xQ", core.read(size)) for _ in range(count)]
            loads = sorted((at, at + length, offset) for what, offset, at, length in headers
                           if what == PT_LOAD)
            for task in tasks():
                stack = task.task["fiber"]["stack"]
                if not stack["bottom"]:
                    continue
                top = int(stack["bottom"]) + int(stack["size"])
                low = task.saved_stack() or int(stack["bottom"])
                at, end, offset = loads[bisect(loads, (low + 1,)) - 1]
                if at <= low and top <= end:
                    core.seek(offset + low - at)
                    core.write(gdb.selected_inferior().read_memory(low, top - low))


DETOUR = Detour()
register_unwinder(None, DETOUR, replace=True)
Sley()
ListTasks()
Backtrace()
Gcore()
