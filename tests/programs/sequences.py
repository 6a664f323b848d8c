"""A sequence is a list with a tensor for each step, or one stacked tensor. Programs use both."""


def each(function, columns, *sequences):
    """`function(at, *tensors)`, step by step for lists, and once for stacks."""
    if isinstance(sequences[0], list):
        return [function(column, *tensors) for column, *tensors in zip(columns, *sequences, strict=True)]
    return function(slice(columns.start, columns.stop), *sequences)


def stacked(library, sequence):
    return library.core.stack(sequence) if isinstance(sequence, list) else sequence


def as_written(library, sequence):
    """In the form that the recipe's author prefers."""
    if library.recipe.stacked:
        return stacked(library, sequence)
    return [sequence[t] for t in range(len(sequence))]


def parts_of(state):
    return state if isinstance(state, tuple) else (state,)


def state_from(parts):
    return tuple(parts) if len(parts) > 1 else parts[0]
