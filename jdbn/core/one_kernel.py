"""Compile a loop over small vectors into a single kernel on a CPU.

XLA launches a kernel for every few operations, and on small vectors the launches take most of the
time. An undocumented attribute makes it compile a whole call as one. That fails to compile if XLA
would hand some operation to a library, so the attribute is set only where none can be.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, JaxprEqn, subjaxprs

from jdbn.core.machine import on_accelerator
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import PyTree

# The versions of jax on which the tests pass: check before adding one.
CHECKED = jax.__version_info__[:2] in {(0, 11), (0, 12)}
_LIBRARY_REDUCTION = 4096  # entries from which XLA hands a reduction to a library
_LARGEST_ARRAY = 2**17  # entries: beyond it, the launches cost little beside the arithmetic

_REDUCTIONS = {"reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_sum"}
_INLINE = {  # the other primitives that are known to compile inside one kernel
    *("abs", "add", "asinh", "div", "exp", "integer_pow", "log", "log1p", "logistic", "max", "min"),
    *("mul", "neg", "sign", "sqrt", "square", "sub", "tanh"),
    *("and", "eq", "ge", "gt", "le", "lt", "ne", "not", "or", "select_n"),
    *("broadcast_in_dim", "concatenate", "convert_element_type", "dynamic_slice", "iota", "pad"),
    *("dynamic_update_slice", "reshape", "slice", "squeeze", "transpose"),
    *("custom_jvp_call", "jit", "platform_index", "scan", "stop_gradient"),
}


def available() -> bool:
    """Whether `in_one_kernel` can mark anything, given the devices and the version of jax."""
    # With several devices XLA may shard the work unasked, and a kernel cannot hold a collective.
    alone = not on_accelerator() and jax.device_count("cpu") == 1
    return alone and CHECKED


def mark[T](results: T) -> T:
    """Set the attribute on the jitted call that gave `results`, with no check that it is safe."""
    return cast(T, set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false"))


def in_one_kernel[T](function: Callable[..., T], *arguments: PyTree) -> T:
    """Compute `function(*arguments)`, as one kernel if it is small enough and that is `available`.

    Under `vmap` and derivatives it is compiled as usual, since those make other operations of it.
    `function` must not close over a traced array.
    """
    if not available():
        return function(*arguments)
    leaves, structure = jax.tree.flatten(arguments)

    @jax.jit
    @standard_promotion  # a transformation may trace it after jdbn has returned
    def plain(*leaves: Any) -> T:
        return function(*structure.unflatten(leaves))

    def marked(*leaves: Any) -> T:
        # XLA aborts if the kernel has an unused argument, so it also returns them all.
        call = jax.jit(lambda *leaves: (plain(*leaves), lax.optimization_barrier(leaves)))
        return mark(call(*leaves))[0]

    if not _fits(jax.make_jaxpr(plain)(*leaves).jaxpr):
        return plain(*leaves)
    fast = _untransformed(lambda *a: lax.platform_dependent(*a, cpu=marked, default=plain), plain)
    return fast(*leaves)


def _untransformed[T](fast: Callable[..., T], plain: Callable[..., T]) -> Callable[..., T]:
    """`fast`, except that `vmap` and derivatives transform `plain` in its place."""
    unbatched = jax.custom_batching.custom_vmap(fast)
    result = jax.custom_jvp(lambda *arrays: unbatched(*arrays))

    @unbatched.def_vmap
    def _(size: int, batched: Sequence[bool], *arrays: Any) -> tuple[T, object]:
        outputs = jax.vmap(plain, tuple(0 if flag else None for flag in batched))(*arrays)
        return outputs, jax.tree.map(lambda _: True, outputs)

    def derivative(arrays: Sequence[Any], tangents: Sequence[Any]) -> tuple[T, T]:
        moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}

        def of_moving(values: dict[int, Any]) -> T:
            return plain(*(values.get(i, array) for i, array in enumerate(arrays)))

        return jax.jvp(of_moving, [{i: arrays[i] for i in moving}], [moving])

    result.defjvp(derivative, symbolic_zeros=True)
    return result


def _fits(program: Jaxpr) -> bool:
    """Whether every operation, at any depth, can be part of one kernel."""
    return all(map(_is_inline, program.eqns)) and all(map(_fits, subjaxprs(program)))


def _is_inline(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    operands: list[Any] = [variable.aval for variable in equation.invars]
    results: list[Any] = [variable.aval for variable in equation.outvars]
    if any(getattr(array, "size", 0) > _LARGEST_ARRAY for array in operands + results):
        return False
    if name == "cond":  # a choice by platform leaves no branch in the program
        return equation.params.get("branches_platforms") is not None
    if name == "dot_general":  # only with a vector, and XLA may rewrite that as a reduction
        (summed, _), (batch, _) = equation.params["dimension_numbers"]
        length = operands[0].shape[summed[0]] if len(summed) == 1 and not batch else 0
        return length < _LIBRARY_REDUCTION and any(array.size == length for array in operands)
    return name in _INLINE or (name in _REDUCTIONS and operands[0].size < _LIBRARY_REDUCTION)
