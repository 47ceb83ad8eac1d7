"""Count the kernels of a compiled program, and the launches of one run, from its optimised HLO.

Each fusion, copy or library call is one kernel. A library call, such as a Cholesky factorisation,
may launch several of its own, which the HLO does not show.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jax.stages import Compiled

# These operations only name, group or wait for buffers, so they launch nothing.
_FREE = re.compile(
    r"parameter|constant|tuple|get-tuple-element|bitcast|after-all|opt-barrier|add-dependency"
    r"|.*-done"
)
_HEADER = re.compile(r"(ENTRY )?%(\S+) \(.*\{")
_OPCODE = re.compile(r" ([a-z][a-z-]*)\(")  # the result's type, before it, has no such word
_CALLED = re.compile(
    r"(?:condition|body|to_apply|true_computation|false_computation)=%[\w.-]+"
    r"|branch_computations=\{[^}]*\}"
)
_KNOWN_TRIPS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')
_SOURCE = re.compile(r'op_name="([^"]*)"')
_ENTRY = "ENTRY"


class Operation(NamedTuple):
    """One HLO instruction that does work.

    Attributes:
        kind: "kernel", "while", "conditional" or "call".
        called: The computations that it runs. For a loop, its condition and then its body.
        trips: A loop's trip count, if the compiler knows it.
        source: JAX's name for it, which lists the enclosing `jit`s and named scopes.
    """

    kind: str
    called: tuple[str, ...] = ()
    trips: int | None = None
    source: str = ""


class Cost(NamedTuple):
    """Kernel launches, and the times that the host waits to read a predicate from the device."""

    launches: float = 0
    synchronisations: float = 0


def kernels(compiled: Compiled) -> int:
    """The number of distinct kernels in a program for any device, however often each one runs.

    >>> import jax
    >>> kernels(jax.jit(lambda x: 2 * x + 1).lower(1.0).compile())
    1
    """
    return sum(operation.kind == "kernel" for operation in _reachable(compiled))


def unknown_loops(compiled: Compiled) -> list[str]:
    """The source names of the loops whose trip counts depend on the data."""
    return [op.source for op in _reachable(compiled) if op.kind == "while" and op.trips is None]


def cost(compiled: Compiled, trips: Callable[[str], float], branch: Callable[..., Cost]) -> Cost:
    """The launches and host synchronisations of one run on a GPU.

    The host reads the predicate of each conditional, and of each trip of a loop of unknown length.

    Args:
        compiled: The program.
        trips: Maps the source name of a loop of unknown length to its mean number of trips.
        branch: Chooses among the costs of a conditional's branches: `min` or `max`.

    Returns:
        The totals over all loops.
    """
    computations, wait = _parse(compiled), Cost(synchronisations=1)

    def of_computation(name: str) -> Cost:
        return _total(*((1, of_operation(operation)) for operation in computations[name]))

    def of_operation(operation: Operation) -> Cost:
        called = [of_computation(name) for name in operation.called]
        match operation.kind:
            case "while" if operation.trips is not None:
                return _total((operation.trips, called[1]))
            case "while":
                count = trips(operation.source)
                return _total((count + 1, called[0]), (count + 1, wait), (count, called[1]))
            case "conditional":
                return _total((1, branch(called)), (1, wait))
            case "call":
                return called[0]
        return Cost(launches=1)

    return of_computation(_ENTRY)


def _total(*terms: tuple[float, Cost]) -> Cost:
    """The sum of `times * each` over pairs (times, each)."""
    return Cost(
        sum(times * each.launches for times, each in terms),
        sum(times * each.synchronisations for times, each in terms),
    )


def _reachable(compiled: Compiled) -> Iterator[Operation]:
    """Each operation outside the fusions, once."""
    computations, pending = _parse(compiled), [_ENTRY]
    while pending:
        for operation in computations.pop(pending.pop(), ()):
            pending += operation.called
            yield operation


def _parse(compiled: Compiled) -> dict[str, list[Operation]]:
    """The operations of each computation, by its name."""
    computations: dict[str, list[Operation]] = {}
    current: list[Operation] = []
    for line in (compiled.as_text() or "").splitlines():
        if header := _HEADER.fullmatch(line):
            current = computations[_ENTRY if header[1] else header[2]] = []
        elif line.startswith("  ") and (opcode := _OPCODE.search(line)):
            current += [] if _FREE.fullmatch(opcode[1]) else [_operation(opcode[1], line)]
    return computations


def _operation(opcode: str, line: str) -> Operation:
    # XLA's CPU backend compiles a marked call, with all its loops, into one kernel.
    if opcode not in ("while", "conditional", "call") or "xla_cpu_small_call" in line:
        return Operation("kernel")
    called = re.findall(r"%([\w.-]+)", " ".join(_CALLED.findall(line)))
    trips, source = _KNOWN_TRIPS.search(line), _SOURCE.search(line)
    return Operation(opcode, tuple(called), trips and int(trips[1]), source[1] if source else "")
