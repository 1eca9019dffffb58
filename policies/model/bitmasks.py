"""Answer many ancestry queries in one pass over a graph, with one bit of an integer for each query."""

from collections.abc import Iterable, Iterator, Mapping

#: The maximum mask width. It keeps a pass linear in the task count; queries that do not fit are not analysed.
MAX_BITS = 16_384


def assign_bits(task_ids: Iterable[str]) -> dict[str, int]:
    """Assign a distinct bit to each of the first `MAX_BITS` ids."""
    return {task_id: 1 << index for index, task_id in zip(range(MAX_BITS), task_ids, strict=False)}


def iter_bit_indexes(mask: int) -> Iterator[int]:
    """Yield the indexes of the set bits, lowest first."""
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def propagate_masks(adjacency: Iterable[tuple[str, Iterable[str]]], own_masks: Mapping[str, int]) -> dict[str, int]:
    """Combine each node's own mask with those of its neighbours, which must precede it in `adjacency`."""
    masks: dict[str, int] = {}
    for task_id, neighbour_ids in adjacency:
        mask = own_masks.get(task_id, 0)
        for neighbour_id in neighbour_ids:
            # Along a chain, every task shares one integer object.
            mask = mask | masks[neighbour_id] if mask else masks[neighbour_id]
        masks[task_id] = mask
    return masks
