"""The builders that are no ops: gradients, cycles, clones and blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lockstep._graph import Graph, Operand, Var, as_variable, variables
from lockstep._library import lib, lines_of, options_text, pointers, relay
from lockstep._structs import CellFn
from lockstep.errors import ArgumentError


def gradients(y: Var, wrt: Var | Sequence[Var]) -> list[Var]:
    """Of the sum of all of `y`, over the minibatch, for each input or parameter in `wrt`."""
    listed = variables(wrt)
    results = pointers([None] * len(listed))
    lib.lk_gradients(y.pointer, pointers(listed), len(listed), results)
    return [Var(y.graph, each) for each in results]


def placeholder(like: Var, **options: Any) -> Var:
    """Stands for a value that is built later. Options: `shape`, `type`, `name`."""
    return Var(like.graph, lib.lk_placeholder(like.pointer, options_text(options)))


def replace_placeholder(standing: Var, value: Var) -> None:
    """Says which value that is, and so closes a cycle."""
    lib.lk_replace_placeholder(standing.pointer, value.pointer)


def recurrence(
    x: Var,
    cell: Callable[[Var, list[Var], bool], tuple[Var, Sequence[Var]]],
    states: Sequence[int | Sequence[int]],
    initial: Sequence[Operand] | None = None,
    **options: Any,
) -> Var:
    """Runs `cell(x, states_before, is_reverse) -> (output, states_now)` along a sequence.

    `states` has each one's size or shape. Options: `reverse`, `bidirectional`.
    """
    graph, count = x.graph, len(states)

    def check_count(given: Sequence[object]) -> None:
        if len(given) != count:
            raise ArgumentError(f"the recurrence has {count} states, but got {len(given)}")

    def step(_: object, own: int, before: Any, now: Any, reverse: bool) -> int:
        output, after = cell(Var(graph, own), [Var(graph, at) for at in before[:count]], reverse)
        check_count(after)
        for index, state in enumerate(after):
            now[index] = state.pointer
        return output.pointer

    starts = None
    if initial is not None:
        check_count(initial)
        starts = pointers(as_variable(graph, each) for each in initial)
    text = options_text(options | {"states": states})
    return Var(
        graph, lib.lk_recurrence(x.pointer, CellFn(relay.guard(step, None)), None, starts, text)
    )


def clone(
    outputs: Var | Sequence[Var],
    replace: Mapping[Var, Var] | None = None,
    into: Graph | None = None,
    **options: Any,
) -> list[Var]:
    """Copies the graph under `outputs`. Options: `parameters` (share, copy or freeze), `prefix`."""
    roots, swaps = variables(outputs), replace or {}
    graph, clones = into or roots[0].graph, pointers([None] * len(roots))
    swapped = pointers(swaps), pointers(swaps.values()), len(swaps)
    lib.lk_clone(
        pointers(roots), len(roots), *swapped, graph.pointer, options_text(options), clones
    )
    return [Var(graph, each) for each in clones]


def block(root: Var, arguments: Sequence[Var], **options: Any) -> Var:
    """Wraps all between the arguments and `root` as one op. Options: `kind`, `name`."""
    text = options_text(options)
    return Var(root.graph, lib.lk_block(root.pointer, pointers(arguments), len(arguments), text))


def describe(outputs: Var | Sequence[Var], **options: Any) -> str:
    """The graph under `outputs`. Options: `format` (text or dot), `blocks` (closed or open)."""
    roots = variables(outputs)
    lines = lines_of(lib.lk_graph_print, pointers(roots), len(roots), options_text(options))
    return "\n".join(lines)
