"""Loops over graphs, for nested dissection.

A graph is `offsets` (n + 1,) int64 and `neighbours` int32, with every edge stored from both ends. Callers
allocate all outputs and scratch space, which keeps compiling short. The passes over whole graphs cast their
indices to unsigned, which spares numba's test for negative ones.
"""

from numba import uint32, uint64

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper, kernel


@kernel
def induce(
    offsets: Array, neighbours: Array, kept: Array, renumber: Array, new_offsets: Array, new_neighbours: Array
) -> None:
    """The subgraph on the vertices `kept`; `renumber` is -1 for the others.

    `new_neighbours` needs one spare slot: writing before the test avoids an unpredictable branch.
    """
    end = 0
    for i in range(len(kept)):
        for edge in range(uint64(offsets[kept[i]]), uint64(offsets[kept[i] + 1])):
            other = renumber[uint32(neighbours[edge])]
            new_neighbours[uint64(end)] = other
            end += other >= 0
        new_offsets[i + 1] = end


@kernel
def contract(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    group_of: Array,
    label: Array,
    first: Array,
    following: Array,
    tie: Array,
    new_offsets: Array,
    new_neighbours: Array,
    new_weights: Array,
) -> None:
    """Merge the vertices of each label, adding up edge weights. Vertices labelled -1 are dropped.

    `group_of` has the labels of the vertices whose edges are given, and `label` those of all.
    Empty `weights` mean ones. `new_neighbours` needs one spare slot. Scratch: `first` holds -1 per label,
    `following` is (n,), and `tie` holds a zero per label and one more.
    """
    for vertex in range(len(group_of) - 1, -1, -1):
        if group_of[vertex] >= 0:
            following[vertex] = first[group_of[vertex]]
            first[group_of[vertex]] = vertex
    # A neighbour is new while its tie is zero; the group itself and label -1 never are. This spares a branch.
    tie[-1] = 1
    end = 0
    for group in range(len(first)):
        tie[group] = 1
        vertex = first[group]
        while vertex >= 0:
            for edge in range(uint64(offsets[vertex]), uint64(offsets[vertex + 1])):
                other = label[uint32(neighbours[edge])]
                new_neighbours[uint64(end)] = other
                end += tie[other] == 0
                tie[other] += weights[edge] if len(weights) else 1
            vertex = following[vertex]
        tie[group] = 0
        for edge in range(new_offsets[group], end):
            new_weights[edge] = tie[new_neighbours[edge]]
            tie[new_neighbours[edge]] = 0
        new_offsets[group + 1] = end


@kernel
def agglomerate(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    size: Array,
    limit: int,
    label: Array,
    label_size: Array,
    pull: Array,
) -> None:
    """Let each vertex that is still alone join a neighbouring cluster with room for it below `limit`.

    It takes the strongest tie per unit of size. By ties alone, clusters would grow into long strips along
    the vertices' order. `label` starts as 0..n-1 and `label_size` as `size`. Empty `weights` mean ones.
    Scratch: `pull` (n,) holds zeros.
    """
    for vertex in range(len(label)):
        if label_size[vertex] != size[vertex]:
            continue
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            pull[label[neighbours[edge]]] += weights[edge] if len(weights) else 1
        best, best_score = vertex, 0.0
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            other = label[neighbours[edge]]
            merged = label_size[other] + size[vertex]
            if pull[other] > best_score * merged and merged <= limit:
                best, best_score = other, pull[other] / merged
            pull[other] = 0
        label[vertex] = best
        label_size[vertex] = 0
        label_size[best] += size[vertex]


@kernel
def label_components(offsets: Array, neighbours: Array, label: Array, stack: Array) -> None:
    """Number the connected components in `label`, which holds -1. Scratch: `stack` (n,)."""
    count = 0
    for seed in range(len(label)):
        if label[seed] >= 0:
            continue
        label[seed] = count
        stack[0] = seed
        top = 1
        while top:
            top -= 1
            vertex = stack[top]
            for edge in range(offsets[vertex], offsets[vertex + 1]):
                if label[neighbours[edge]] < 0:
                    label[neighbours[edge]] = count
                    stack[top] = neighbours[edge]
                    top += 1
        count += 1


@kernel
def count_marked(offsets: Array, neighbours: Array, marked: Array, counts: Array) -> None:
    """How many marked neighbours each of the first len(counts) vertices has."""
    for vertex in range(len(counts)):
        count = 0
        for edge in range(uint64(offsets[vertex]), uint64(offsets[vertex + 1])):
            count += marked[uint32(neighbours[edge])]
        counts[vertex] = count


@helper
def _enqueue(vertex: int, gain: Array, queue: Array, bucket_zero: int) -> int:
    """Put a vertex at the head of its gain's bucket, and return the bucket.

    `queue` (2, n + buckets) holds the next and previous links of circular lists, the buckets' heads last.
    An item that is in no list links to itself.
    """
    queue[0, queue[1, vertex]] = queue[0, vertex]
    queue[1, queue[0, vertex]] = queue[1, vertex]
    bucket = bucket_zero + gain[vertex]
    queue[0, vertex] = queue[0, bucket]
    queue[1, vertex] = bucket
    queue[1, queue[0, bucket]] = vertex
    queue[0, bucket] = vertex
    return bucket


@helper
def _gain(offsets: Array, neighbours: Array, side: Array, counts: Array, vertex: int) -> int:
    """How many neighbours would leave the separator, less those that would join it, if the vertex moved."""
    gain = 0
    for edge in range(offsets[vertex], offsets[vertex + 1]):
        shared = neighbours[edge]
        gain += (counts[side[vertex], shared] == 1) - (counts[1 - side[vertex], shared] == 0)
    return gain


@kernel
def shrink_separator(
    offsets: Array,
    neighbours: Array,
    weight: Array,
    separator: Array,
    side: Array,
    counts: Array,
    room: Array,
    patience: int,
    gain: Array,
    state: Array,
    queue: Array,
    moves: Array,
) -> int:
    """One Fiduccia-Mattheyses pass over a bipartite graph; returns how much the separator shrank.

    Vertices of one kind have a `side`, 0 or 1. Those of the other kind have `counts` (2, n) of neighbours
    on each side, and lie in the `separator` when both are positive. `room` (2,) is the weight that each
    side may still take. The best move is made, even at a loss, until `patience` moves in a row have found
    no smaller separator; those are then undone. `side`, `counts` and `room` are updated.

    Scratch: `gain` and `moves` (n,); `state` (n,) of zeros; `queue`, empty, with 2 max(degree) + 1 buckets.
    """
    unseen, queued, locked = 0, 1, 2
    n = len(side)
    bucket_zero = (n + queue.shape[1]) // 2
    top = queue.shape[1] - 1
    for i in range(len(separator)):
        for edge in range(offsets[separator[i]], offsets[separator[i] + 1]):
            other = neighbours[edge]
            if state[other] == unseen:
                state[other] = queued
                gain[other] = _gain(offsets, neighbours, side, counts, other)
                _enqueue(other, gain, queue, bucket_zero)

    n_moves = n_kept = total = best = 0
    while top >= n and n_moves - n_kept < patience:
        vertex = queue[0, top]
        if vertex == top:
            top -= 1
            continue
        queue[0, top] = queue[0, vertex]
        queue[1, queue[0, vertex]] = top
        state[vertex] = locked
        source = side[vertex]
        if weight[vertex] > room[1 - source]:
            continue
        room[source] += weight[vertex]
        room[1 - source] -= weight[vertex]
        total += gain[vertex]
        moves[n_moves] = vertex
        n_moves += 1
        if total > best:
            best, n_kept = total, n_moves
        # Counts change one at a time, so that a gain computed afresh on the way stays consistent.
        side[vertex] = 1 - source
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            shared = neighbours[edge]
            counts[source, shared] -= 1
            counts[1 - source, shared] += 1
            behind = (counts[1 - source, shared] == 1) + (counts[source, shared] == 1)
            ahead = (counts[1 - source, shared] == 2) + (counts[source, shared] == 0)
            if behind == 0 and ahead == 0:
                continue
            for back in range(offsets[shared], offsets[shared + 1]):
                other = neighbours[back]
                change = behind if side[other] == source else -ahead
                if change == 0 or state[other] == locked:
                    continue
                if state[other] == unseen:
                    state[other] = queued
                    gain[other] = _gain(offsets, neighbours, side, counts, other)
                else:
                    gain[other] += change
                bucket = _enqueue(other, gain, queue, bucket_zero)
                top = max(top, bucket)

    for i in range(n_kept, n_moves):
        vertex = moves[i]
        source = side[vertex]
        side[vertex] = 1 - source
        room[source] += weight[vertex]
        room[1 - source] -= weight[vertex]
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            counts[source, neighbours[edge]] -= 1
            counts[1 - source, neighbours[edge]] += 1
    return best
