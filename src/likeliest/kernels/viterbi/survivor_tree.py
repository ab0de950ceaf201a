"""The compressed tree of survivors of Šrámek, Brejová and Vinař (2007), and the streaming step.

The survivors, one best path for each reachable state, form a tree whose leaves are the states at
the last step. Only the leaves are stored, as a linked list in depth-first order. Each link holds
the step and the state of the lowest common ancestor of its two leaves. The common ancestor of any
set of leaves is the earliest link between the first and the last of them, so the coalescence
point of all survivors is the earliest link of all.

The tree is one ``(rows, leaves)`` array with named rows, because each array that a kernel receives
adds to the cost of a small push.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import gil_kernel, inline, kernel
from likeliest.kernels.layouts import Block
from likeliest.kernels.viterbi import simd_states
from likeliest.kernels.viterbi.traceback import trace_back_inline

# Indexed by leaf: the next leaf, and the step and the state of their common ancestor.
_NEXT_LEAF, _LINK_STEP, _LINK_STATE = range(3)
_LINK_ROW_COUNT = 3
# Scratch: the same three rows for the tree under construction.
_NEW_NEXT_LEAF, _NEW_LINK_STEP, _NEW_LINK_STATE = range(3, 6)
# Scratch, indexed by group. A group is a sublist of the new leaves that have one ancestor at the
# step being visited.
_GROUP_ANCESTOR, _GROUP_HEAD, _GROUP_TAIL = range(6, 9)
# Scratch, indexed by state. An entry is valid only if that group's ancestor is the state.
_GROUP_OF_STATE = 9
_SUMMARY = 10
_SUMMARY_LENGTH = 2
_FIRST_LEAF = (_SUMMARY, 0)
# The index in a tree of the state at the coalescence point.
ROOT_STATE = (_SUMMARY, 1)

# Runs of this many steps in which no group moves are skipped, without a branch for each step.
_STATIONARY_RUN_LENGTH = 16

# In place of the coalesced step count, if ``advance_stream`` fails.
_FAILED = -1


class StreamWorkspace(NamedTuple):
    """The arrays that ``advance_stream`` updates in place.

    Attributes:
        forward_scores: ``(padded states,)``; each survivor's score, less the maximum.
        tree: The survivor tree.
        scratch: For the forward pass.
    """

    forward_scores: FloatArray
    tree: IntArray
    scratch: FloatArray

    def copy(self) -> StreamWorkspace:
        """Copy the scores and the tree, and share the scratch."""
        return StreamWorkspace(self.forward_scores.copy(), self.tree.copy(), self.scratch)


class RecentSteps(NamedTuple):
    """Arrays with one row for each step from ``first_step`` on.

    Attributes:
        backpointers: ``(rows, width, channels)``, with the backpointers in channel 0.
        path: ``(rows,)`` scratch for the states of newly committed steps.
    """

    backpointers: IntArray
    path: IntArray
    first_step: int


def make_survivor_tree(leaf_count: int) -> IntArray:
    """Make the tree of an empty sequence, for leaves in ``range(leaf_count)``."""
    return np.zeros((_SUMMARY + 1, max(leaf_count, _SUMMARY_LENGTH)), np.int64)


def make_stream_workspace(
    forward_scores: FloatArray, narrower_tree: IntArray | None = None
) -> StreamWorkspace:
    """Make a workspace with a copy of ``forward_scores`` and, if given, of an existing tree."""
    width = len(forward_scores)
    tree = make_survivor_tree(width)
    if narrower_tree is not None:
        tree[:, : narrower_tree.shape[1]] = narrower_tree
    scratch = np.empty(simd_states.get_workspace_size(width))
    return StreamWorkspace(forward_scores.copy(), tree, scratch)


def rebuild_survivor_tree(
    tree: IntArray, scores: FloatArray, backpointers: IntArray, first_step: int
) -> None:
    """Compute a tree from the ``(steps, width, channels)`` backpointers of all pending steps.

    Their first row, which leads only to the last committed state, is set to 0. All survivors then
    coalesce within the rows whatever their values, and the previous tree is never read.
    """
    if len(backpointers):
        backpointers[0, :, 0] = 0
        update_survivor_tree(tree, scores, backpointers, 0, len(backpointers), first_step)


@inline
def _append_leaves(tree: IntArray, group: int, head: int, tail: int, step: int, state: int) -> None:
    """Append the list from ``head`` to ``tail`` to a group, with a link at ``(step, state)``."""
    last_leaf = tree[_GROUP_TAIL, group]
    tree[_NEW_NEXT_LEAF, last_leaf] = head
    tree[_NEW_LINK_STEP, last_leaf] = step
    tree[_NEW_LINK_STATE, last_leaf] = state
    tree[_GROUP_TAIL, group] = tail


@inline
def _get_parent(tree: IntArray, group: int, backpointers: IntArray, row: int, segment: int) -> int:
    ancestor = tree[_GROUP_ANCESTOR, np.uint64(group)]
    return backpointers[np.uint64(row), np.uint64(ancestor), np.uint64(segment)]


@inline
def _merge_groups(
    tree: IntArray, group_count: int, backpointers: IntArray, row: int, segment: int, step: int
) -> int:
    """Move each group's ancestor back to ``step``, merge equal ones, and return the new count."""
    new_count = 0
    # Survivors that stay apart for long mostly do so by self-transitions, which move nothing.
    while (
        new_count < group_count
        and _get_parent(tree, new_count, backpointers, row, segment)
        == tree[_GROUP_ANCESTOR, new_count]
    ):
        tree[_GROUP_OF_STATE, np.uint64(tree[_GROUP_ANCESTOR, new_count])] = new_count
        new_count += 1
    for group in range(new_count, group_count):
        parent = _get_parent(tree, group, backpointers, row, segment)
        head = tree[_GROUP_HEAD, group]
        tail = tree[_GROUP_TAIL, group]
        sibling = tree[_GROUP_OF_STATE, parent]
        if sibling < new_count and tree[_GROUP_ANCESTOR, np.uint64(sibling)] == parent:
            _append_leaves(tree, sibling, head, tail, step, parent)
        else:
            tree[_GROUP_OF_STATE, parent] = new_count
            tree[_GROUP_ANCESTOR, new_count] = parent
            tree[_GROUP_HEAD, new_count] = head
            tree[_GROUP_TAIL, new_count] = tail
            new_count += 1
    return new_count


@inline
def _is_stationary(
    tree: IntArray, group_count: int, backpointers: IntArray, row: int, segment: int
) -> bool:
    """Test whether all ancestors have only self-transitions in the run that ends at ``row``."""
    first_row = row + 1 - _STATIONARY_RUN_LENGTH
    for group in range(group_count):
        ancestor = tree[_GROUP_ANCESTOR, np.uint64(group)]
        difference = 0
        for offset in range(_STATIONARY_RUN_LENGTH):
            run_row = np.uint64(first_row + offset)
            difference |= backpointers[run_row, np.uint64(ancestor), np.uint64(segment)] ^ ancestor
        if difference:
            return False
    return True


@inline
def _attach_groups(tree: IntArray, group_count: int, leaf_step: int) -> tuple[int, int, int]:
    """Concatenate groups whose ancestors are leaves, at ``leaf_step``, of the previous tree.

    Returns the group that then holds all new leaves, and the step and the state of the root.
    """
    root_group = 0
    root_step = leaf_step
    root_state = tree[_GROUP_ANCESTOR, 0]
    # The earliest old link since the last leaf that has a group.
    link_step = leaf_step
    link_state = 0
    attached_count = 0
    leaf = tree[_FIRST_LEAF]
    while attached_count < group_count:
        group = tree[_GROUP_OF_STATE, leaf]
        if group < group_count and tree[_GROUP_ANCESTOR, group] == leaf:
            if attached_count == 0:
                root_group = group
            else:
                head = tree[_GROUP_HEAD, group]
                tail = tree[_GROUP_TAIL, group]
                _append_leaves(tree, root_group, head, tail, link_step, link_state)
                if link_step < root_step:
                    root_step = link_step
                    root_state = link_state
            attached_count += 1
            link_step = leaf_step
        if tree[_LINK_STEP, leaf] < link_step:
            link_step = tree[_LINK_STEP, leaf]
            link_state = tree[_LINK_STATE, leaf]
        leaf = tree[_NEXT_LEAF, leaf]
    return root_group, root_step, root_state


@inline
def _update_survivor_tree_inline(
    tree: IntArray, scores: FloatArray, backpointers: IntArray, start: int, stop: int, base: int
) -> int:
    group_count = 0
    for state in range(len(scores)):
        if scores[state] > -np.inf:
            tree[_GROUP_ANCESTOR, group_count] = state
            tree[_GROUP_HEAD, group_count] = state
            tree[_GROUP_TAIL, group_count] = state
            group_count += 1
    index = stop - 1
    segment, row = divmod(index, len(backpointers))
    while group_count > 1 and index >= start:
        index -= 1
        group_count = _merge_groups(tree, group_count, backpointers, row, segment, base + index)
        row -= 1
        while (
            (row + 1) % _STATIONARY_RUN_LENGTH == 0
            and min(row, index - start) >= _STATIONARY_RUN_LENGTH
            and group_count > 1
            and _is_stationary(tree, group_count, backpointers, row, segment)
        ):
            row -= _STATIONARY_RUN_LENGTH
            index -= _STATIONARY_RUN_LENGTH
        if row < 0:
            segment -= 1
            row = len(backpointers) - 1
    root_group = 0
    root_step = base + index
    root_state = tree[_GROUP_ANCESTOR, 0]
    if group_count > 1:
        root_group, root_step, root_state = _attach_groups(tree, group_count, base + index)
    for link_row in range(_LINK_ROW_COUNT):
        for state in range(len(scores)):
            tree[_NEXT_LEAF + link_row, state] = tree[_NEW_NEXT_LEAF + link_row, state]
    tree[_FIRST_LEAF] = tree[_GROUP_HEAD, root_group]
    tree[ROOT_STATE] = root_state
    return root_step


@gil_kernel
def update_survivor_tree(
    tree: IntArray, scores: FloatArray, backpointers: IntArray, start: int, stop: int, base: int
) -> int:
    """Extend the tree by steps ``base + start`` to ``base + stop``.

    No earlier backpointer is read, so the total time is linear even if survivors never coalesce.

    Args:
        scores: The scores at the last of the steps. The states with finite scores are the leaves.
        backpointers: ``(rows, states, segments)``, in which index ``segment * rows + row`` is step
            ``base + index``.

    Returns:
        The last step at which all survivors coincide. Their state there is ``tree[ROOT_STATE]``.
    """
    return _update_survivor_tree_inline(tree, scores, backpointers, start, stop, base)


@kernel
def advance_stream(
    block: Block,
    start: int,
    stop: int,
    is_first_step: bool,
    workspace: StreamWorkspace,
    recent: RecentSteps,
    step_count: int,
    committed_count: int,
    total: float,
    compensation: float,
) -> tuple[int, int, float, float]:
    """Run the forward pass over rows ``start`` to ``stop`` of a block, and update the tree.

    The rows follow ``step_count`` earlier steps. If the newly coalesced steps all lie within
    ``recent``, their states are traced into ``recent.path``.

    Returns:
        The first infeasible row, or ``stop``; the number of steps up to the coalescence point; and
        the path score's new ``total`` and ``compensation``. If a row is infeasible or the total
        overflows, the number is negative and the workspace's scores and tree are unchanged.
    """
    forward_scores, tree, scratch = workspace
    backpointers, path, first_step = recent
    width = len(forward_scores)
    first_row = step_count - first_step
    scores = simd_states.get_workspace_row(scratch, 0, width)
    simd_states.copy_scores(forward_scores, scores)
    stop_row, score_increment, increment_compensation = simd_states.run_viterbi_forward(
        block, start, stop, is_first_step, scores, scratch, backpointers, first_row * width
    )
    total, compensation = simd_states.add_compensated(
        total, compensation + increment_compensation, score_increment
    )
    if stop_row < stop or not abs(total) < np.inf:
        return stop_row, _FAILED, total, compensation
    simd_states.copy_scores(scores, forward_scores)
    root_step = _update_survivor_tree_inline(
        tree, scores, backpointers, first_row, first_row + stop - start, first_step
    )
    coalesced_count = max(committed_count, root_step + 1)
    if coalesced_count > committed_count >= first_step:
        pending_row = committed_count - first_step
        coalesced_row = coalesced_count - first_step
        trace_back_inline(backpointers, pending_row, coalesced_row, tree[ROOT_STATE], path, False)
    return stop_row, coalesced_count, total, compensation
