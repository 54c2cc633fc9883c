"""A warp's divergence stack.

An entry is a path if no entry above it shares a lane with it. Otherwise it is a join, at whose pc the lanes of the
entries above it meet. The top entry runs.
"""

from typing import Any

from tracestudio.engine.layout import MAX_PATHS, NO_JOIN, PATH, Control, PathState, Status
from tracestudio.engine.native.pointers import copy, inlined, native, path_of, step_at, word
from tracestudio.engine.native.state import top_path
from tracestudio.trace.columns import LANES

_PATH_BYTES = PATH.itemsize


@inlined
def push(warp: Any, pc: int, mask: int, calls: int) -> Any:
    path = path_of(warp, warp.path_count)
    warp.path_count += 1
    path.pc, path.mask, path.calls, path.state, path.repeats = pc, mask, calls, PathState.READY.value, 0
    return path


@inlined
def join_of_top(warp: Any) -> int:
    """The index of the entry at which the running path ends, or -1."""
    index, mask = warp.path_count - 2, top_path(warp).mask
    while index >= 0 and not path_of(warp, index).mask & mask:
        index -= 1
    return index


@inlined
def join_pc(warp: Any) -> int:
    """Where the running path ends, if that lies in its current call."""
    index = join_of_top(warp)
    if index >= 0 and path_of(warp, index).calls == top_path(warp).calls:
        return path_of(warp, index).pc
    return NO_JOIN


@inlined
def open_join(warp: Any, pc: int, calls: int) -> None:
    """End the running path. The paths that are pushed next meet at `pc`."""
    path, index = top_path(warp), join_of_top(warp)
    already_open = index >= 0 and path_of(warp, index).pc == pc and path_of(warp, index).calls == calls
    no_room = warp.path_count >= MAX_PATHS - LANES - 2
    warp.irregular |= no_room
    if pc == NO_JOIN or already_open or no_room:
        warp.path_count -= 1
    else:
        path.pc, path.calls = pc, calls


@native
def drop_empty(warp: Any) -> None:
    kept = 0
    for index in range(warp.path_count):
        if path_of(warp, index).mask:
            if kept != index:
                copy(path_of(warp, kept), path_of(warp, index), _PATH_BYTES)
            kept += 1
    warp.path_count = kept


@native
def raise_to_top(warp: Any, index: int) -> None:
    if index != warp.path_count - 1:
        copy(path_of(warp, warp.path_count), path_of(warp, index), _PATH_BYTES)
        path_of(warp, index).mask = 0
        warp.path_count += 1
        drop_empty(warp)


@native
def _returns_alike(warp: Any, a: Any, b: Any) -> bool:
    """Whether two paths belong to one invocation of their function."""
    if a.calls != b.calls or a.calls == 0:
        return a.calls == b.calls
    for index in range(warp.path_count):
        join = path_of(warp, index)
        if join.calls < a.calls and (join.mask & a.mask == 0) != (join.mask & b.mask == 0):
            return False
    return True


@native
def merge_alike(warp: Any, state: int) -> None:
    """Unite the paths in `state` that stand at one instruction. They leave the joins that hold only some of them."""
    above = word(0)
    for upper in range(warp.path_count - 1, 0, -1):
        path = path_of(warp, upper)
        if path.mask and path.state == state and not path.mask & above:
            covered, before = above | path.mask, path.mask
            for lower in range(upper - 1, -1, -1):
                other = path_of(warp, lower)
                is_path = other.mask != 0 and not other.mask & covered
                covered |= other.mask
                if is_path and other.state == state and other.pc == path.pc and _returns_alike(warp, path, other):
                    path.mask |= other.mask
            if path.mask != before:
                warp.irregular = 1  # fused code may no longer assume what it knows of ipdom joins
                for lower in range(warp.path_count):
                    other = path_of(warp, lower)
                    if lower != upper and other.mask & path.mask != path.mask:
                        other.mask &= ~path.mask
        above |= path.mask
    drop_empty(warp)


@native
def _release_meetings(warp: Any, strictly: bool) -> bool:
    """Release the paths whose partners all wait too: with the same member mask if `strictly`."""
    released = False
    for index in range(warp.path_count):
        path = path_of(warp, index)
        if path.state == PathState.AT_MEET:
            present = word(0)
            for other_index in range(warp.path_count):
                other = path_of(warp, other_index)
                if other.state >= PathState.AT_MEET and (other.members == path.members or not strictly):
                    present |= other.mask
            if not path.members & warp.alive & ~present:
                path.state, released = PathState.MET.value, True
    if released:
        merge_alike(warp, PathState.MET.value)
    return released


@native
def _wake_spinners(warp: Any) -> bool:
    found = False
    for index in range(warp.path_count):
        if path_of(warp, index).state == PathState.SPINNING:
            path_of(warp, index).state, found = PathState.READY.value, True
    return found


@native
def choose_path(machine: Any, warp: Any) -> int:
    """Bring a path that can run to the top. Otherwise return YIELD if some spin, or MEET if all are blocked."""
    if machine.frontier:
        merge_alike(warp, PathState.READY.value)
    while True:
        above, ready, join, arrived, meeting, priority = word(0), word(-1), word(-1), word(0), False, word(0)
        for index in range(warp.path_count - 1, -1, -1):
            path = path_of(warp, index)
            if path.state == PathState.MET:
                raise_to_top(warp, index)
                return Status.OK.value
            meeting |= path.state == PathState.AT_MEET
            if not path.mask & above:
                rank = step_at(machine.steps, path.pc).priority if machine.frontier else 0
                if path.state == PathState.READY and (ready < 0 or rank < priority):
                    ready, priority = index, rank
            elif join < 0 and path.mask & ~above:
                join, arrived = index, path.mask & ~above
            above |= path.mask
        if meeting and _release_meetings(warp, True):
            continue
        if ready >= 0:
            raise_to_top(warp, ready)
        elif join >= 0:  # nothing else can move, so the lanes that wait at a join go on alone
            _wake_spinners(warp)
            path = path_of(warp, join)
            path.mask &= ~arrived
            step = step_at(machine.steps, path.pc)
            warp.irregular |= step.control != Control.EXIT or step.guard >= 0
            push(warp, path.pc, arrived, path.calls)
        elif _wake_spinners(warp):
            return Status.YIELD.value
        elif meeting and _release_meetings(warp, False):
            continue
        else:
            return Status.MEET.value
        return Status.OK.value
