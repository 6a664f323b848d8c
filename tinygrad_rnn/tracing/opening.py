"""One step opened up, or all that a tensor came from, as `Ops`: plain data again."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ..source import quoted_line
from ..tensors import Array, Node, Tensor, Value
from ..tensors.graph import ancestors
from ..tensors.watchers import Call
from .cells import Cell, inputs_of
from .facts import facts_of, symbol_of, written
from .flow import Flow
from .grid import Structure
from .loops import Site
from .replay import Totals, replay
from .run import Operation, Ops, Quantity
from .tape import Tape

MAX_OPS = 300


def recurrent_weight(structure: Structure, cell: Cell) -> Value | None:
    """The trained weight that multiplies the old state first; or else the cell's largest."""
    trained = [weight for weight in structure.layer_of[cell].weights if weight.requires_grad]
    made_of = {value: structure.lineage.weights(value) for value in cell.inputs if value not in cell.before.values()}
    from_the_state = set(cell.before.values())
    for call in cell.calls:
        behind = [weight for value in call.inputs for weight in made_of.get(value, ()) if weight in trained]
        if from_the_state.isdisjoint(call.inputs):
            made_of.update({value: dict.fromkeys(behind) for value in call.results if facts_of(call).rearranges})
            continue
        if behind and facts_of(call).is_product:
            return behind[0]
        from_the_state.update(call.results)
    return max(trained, key=lambda weight: math.prod(weight.shape), default=None)


def opened(structure: Structure, cell: Cell, flow: Flow | None, beside: Sequence[Call] = ()) -> Ops:
    """The cell's ops, and those in `beside`. What comes in has the gradient that this step sends back to it."""
    calls = sorted([*cell.calls, *beside], key=lambda call: call.order)
    arrays = {value: array for call in calls[::-1] for value, array in zip(call.inputs, call.arrays)}
    made = {value: array for call in calls for value, array in zip(call.results, call.result_arrays)}
    values = values_in(calls)
    _check_size(len(calls), len(values))
    weights, highway = set(structure.layer_of[cell].weights), _highways(cell)
    incoming = dict.fromkeys([*structure.data_inputs(cell), cell.x], "xₜ")
    incoming |= {value: f"{name}ₜ₋₁" for name, value in cell.before.items() if value not in incoming}
    incoming.update(_joined_outside(structure, cell).items())
    if structure.layer_of[cell].reverse:
        incoming = {value: name.replace("ₜ₋₁", "ₜ₊₁") for value, name in incoming.items()}
    outgoing = {value: f"{name}ₜ" for name, value in cell.computed.items()}

    def quantity(value: Value) -> Quantity:
        has_gradient = flow is not None and value.dtype.kind == "f"
        role: Literal["input", "weight", "value", "state"]
        if value in made:
            role, name = ("state", outgoing[value]) if value in outgoing else ("value", value.name)
            grad = flow.at(value) if flow and has_gradient else None
            return Quantity(name, value.shape, role, made[value], grad, value in highway)
        role = "weight" if value in weights or value in structure.tape.parameters else "input"
        is_sent = has_gradient and value in cell.inputs and (value in incoming or value in weights)
        grad = flow.sent[cell][value] if flow and is_sent else None
        return Quantity(incoming.get(value, value.name), value.shape, role, arrays[value], grad, value in highway)

    number = {value: i for i, value in enumerate(values)}
    operations = [
        Operation(
            symbol_of(call),
            tuple(number[value] for value in call.inputs),
            tuple(number[value] for value in call.results),
            is_product=facts_of(call).is_product,
            carries_state=call in highway,
            slope=facts_of(call).slope,
            written=written(call),
            line=line_of(structure.tape.sites[call]),
        )
        for call in calls
    ]
    return Ops(tuple(map(quantity, values)), tuple(operations), cell.column, structure.layer_of[cell].depth)


def _joined_outside(structure: Structure, cell: Cell) -> dict[Value, str]:
    """Names such as [xₜ; hₜ₋₁], where the old state comes in beside an input. The layer's last step shows the order."""
    layer, names = structure.layer_of[cell], {}
    last = layer.cells[0 if layer.reverse else -1]
    for name, value in cell.before.items():
        join = structure.tape.producer.get(last.before.get(name, value))
        if join is not None and value in structure.data_inputs(cell) and facts_of(join).rearranges:
            parts = [f"{name}ₜ₋₁" if structure.lineage.comes_from_cells(part) else "xₜ" for part in join.inputs]
            if len(set(parts)) > 1:
                names[value] = f"[{'; '.join(parts)}]"
    return names


def values_in(calls: list[Call]) -> list[Value]:
    """What these calls read and then what they make: the order of an opened step's quantities."""
    return [*inputs_of(calls), *(value for call in calls for value in call.results)]


def leading_to_names(structure: Structure, cell: Cell) -> list[Call]:
    """The ops of the cell's step, outside the cell, that lead to a value with a name, such as its output y."""
    named = [value for call in cell.beside for value in call.results if value.name]
    return structure.tape.behind(named, set(cell.beside).__contains__)


def _highways(cell: Cell) -> set[Value | Call]:
    """The ops and values on each state's paths from step to step that only add and scale."""
    highway: set[Value | Call] = set()
    for name, start in cell.before.items():
        ahead: set[Value | Call] = {start}
        for call in cell.calls:
            facts = facts_of(call)
            if facts.elementwise and facts.linear_in and not ahead.isdisjoint(call.inputs):
                ahead.update([call, *call.results])
        behind = ahead.intersection([cell.computed.get(name)])
        for call in reversed(cell.calls):
            if call in ahead and not behind.isdisjoint(call.results):
                behind.update([call, *(value for value in call.inputs if value in ahead)])
        highway |= behind
    return highway


def line_of(site: Site) -> str | None:
    number = next((line for start, end, line in site.code.co_lines() if start <= site.instruction < end), None)
    return quoted_line(site.code.co_filename, number or 0)


def graph_behind(tensor: Tensor, tape: Tape | None, steps: Callable[[], dict[Value, tuple[int, int]]]) -> Ops:
    """The graph itself keeps the numbers of leaves and of small tensors. A tape has the rest."""
    nodes: list[Node] = ancestors([tensor.value])[::-1]
    values = list(dict.fromkeys([*(v for node in nodes for v in node.inputs), tensor.value]))
    _check_size(len(nodes), len(values))
    step_of = steps()
    data = {**(tape.data if tape else {}), tensor.value: tensor.array}
    totals, sent = _replayed(tape, set(values)) if tape else (Totals(), {})

    def quantity(value: Value) -> Quantity:
        role: Literal["input", "weight", "value", "loss"] = "loss" if value is tensor.value else "value"
        if value.node is None:
            role = "weight" if value.requires_grad else "input"
        grad = value.shown_grad if value.grad is None else value.grad.array
        if value.node and value in totals:
            grad = totals[value]
        return Quantity(value.name, value.shape, role, data.get(value, value.shown), grad)

    results: dict[Node | None, list[Value]] = defaultdict(list)
    for value in sorted(values, key=lambda value: value.index):
        results[value.node].append(value)
    number = {value: i for i, value in enumerate(values)}
    operations = [
        Operation(
            symbol_of(node),
            tuple(number[value] for value in node.inputs),
            tuple(number[value] for value in results[node]),
            tuple(sent.get((results[node][0], i)) for i in range(len(node.inputs))),
            step=(step.t, step.layer) if (step := results[node][0].step) else step_of.get(results[node][0]),
        )
        for node in nodes
    ]
    return Ops(tuple(map(quantity, values)), tuple(operations))


def _replayed(tape: Tape, wanted: set[Value]) -> tuple[Totals, dict[tuple[Value, int], Array]]:
    """The gradient of each value; and what each op sends to each input, by the op's result and the input's place."""
    sent: dict[tuple[Value, int], Array] = {}

    def note(call: Call, i: int, grad: Array) -> bool:
        sent.update({(result, i): np.asarray(grad) for result in wanted.intersection(call.results)})
        return True

    return replay(tape, tape.seeds(), along=note), sent


def can_be_opened(ops: int, values: int) -> bool:
    return ops <= MAX_OPS and values <= 4 * MAX_OPS


def _check_size(ops: int, values: int) -> None:
    if not can_be_opened(ops, values):
        raise ValueError(
            f"This graph has more than {MAX_OPS} ops or {4 * MAX_OPS} tensors, too many to read one by one. "
            "Record it with tr.trace_steps(), and draw the grid with viz.unrolled(run)."
        )
