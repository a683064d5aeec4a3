"""Decorators that compile Numba kernels, and machine instructions that Numba does not expose.

Numba invalidates a cached kernel only when the kernel's source file changes. A kernel may therefore
call only kernels of the same file. After a change to this file, run `make clean` to drop the cache.

Kernels often write `array[np.uint64(index)]`. An unsigned index removes Numba's check for negative
indices, which is slow in an inner loop and prevents vectorization.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

# Numba imports `scipy.linalg.cython_blas` when it loads its first kernel. If another thread is then
# importing `scipy.linalg`, as XGBoost, NLTK and `scipy.special` do, the import locks deadlock.
import scipy.linalg  # noqa: F401
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]

# Number of float32 values in one SIMD instruction. Rows of class weights are padded to a multiple.
LANES = 8
CACHE_LINE_BYTES = 64
FLOAT32_BYTES = 4
FLOATS_PER_CACHE_LINE = CACHE_LINE_BYTES // FLOAT32_BYTES

# Operands of LLVM's `llvm.prefetch` intrinsic.
_PREFETCH_FOR_READING = 0
_PREFETCH_MAX_LOCALITY = 3
_PREFETCH_DATA_CACHE = 1


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` on its first call, release the GIL in it, and cache it on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba raises if no cache directory is writable. Each process then compiles the kernel itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def fused_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that assumes no NaN and may use fused multiply-add instructions."""
    return kernel(function, fastmath={"contract", "nnan", "nsz"})


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel whose sums may be reordered, which lets LLVM vectorize reductions."""
    return kernel(function, fastmath={"contract", "reassoc", "nsz"})


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is inlined into kernels.

    Reference counting of its array arguments is disabled for speed, so it must not allocate.
    """
    return cast(Function, numba.njit(forceinline=True, _nrt=False, error_model="numpy")(function))


def get_cache_directory() -> str | None:
    """Return the directory that caches this package's kernels, or None if none is writable."""
    dispatcher: Any = kernel(_probe_cache)
    return dispatcher.stats.cache_path or None


def _probe_cache() -> None:
    """Do nothing. Numba derives the cache directory from the source file of a function."""


def _emit_element_address(
    context: Any, builder: Any, signature: Any, arguments: Any, array_position: int
) -> Any:
    """Emit the address of an array element.

    `arguments[array_position]` is the array, and the next argument is a flat index into it.
    """
    array_type = signature.args[array_position]
    index_type = signature.args[array_position + 1]
    array = context.make_array(array_type)(context, builder, arguments[array_position])
    index = context.cast(builder, arguments[array_position + 1], index_type, numba.intp)
    return builder.gep(array.data, [index])


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit a call of `llvm.prefetch` for the arguments `(array, index)`."""
    address = _emit_element_address(context, builder, signature, arguments, 0)
    int32 = ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    operands = [
        builder.bitcast(address, cgutils.voidptr_t),
        int32(_PREFETCH_FOR_READING),
        int32(_PREFETCH_MAX_LOCALITY),
        int32(_PREFETCH_DATA_CACHE),
    ]
    builder.call(function, operands)


def _emit_lane_update(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit `target += scale * factor * ...` on vectors of `LANES` floats.

    The arguments are (array, index) pairs, the target's first, followed by the scale.
    """
    vector_type = ir.VectorType(ir.FloatType(), LANES)
    pointers = []
    for array_position in range(0, len(arguments) - 1, 2):
        address = _emit_element_address(context, builder, signature, arguments, array_position)
        pointers.append(builder.bitcast(address, vector_type.as_pointer()))
    target_pointer, *factor_pointers = pointers

    scale = arguments[-1]
    product = vector_type(ir.Undefined)
    for lane in range(LANES):
        product = builder.insert_element(product, scale, ir.IntType(32)(lane))
    for factor_pointer in factor_pointers:
        product = builder.fmul(builder.load(factor_pointer, align=FLOAT32_BYTES), product)
    total = builder.fadd(builder.load(target_pointer, align=FLOAT32_BYTES), product)
    builder.store(total, target_pointer, align=FLOAT32_BYTES)


def _define_prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    return numba.void(array, index), _emit_prefetch


def _define_add_lanes(
    typing_context: Any, target: Any, target_index: Any, source: Any, source_index: Any, scale: Any
) -> Any:
    signature = numba.void(target, target_index, source, source_index, numba.float32)
    return signature, _emit_lane_update


def _define_add_lane_products(
    typing_context: Any,
    target: Any,
    target_index: Any,
    left: Any,
    left_index: Any,
    right: Any,
    right_index: Any,
    scale: Any,
) -> Any:
    signature = numba.void(
        target, target_index, left, left_index, right, right_index, numba.float32
    )
    return signature, _emit_lane_update


# prefetch(array, flat_index) starts loading the cache line of an element that is needed soon.
prefetch: Any = intrinsic(_define_prefetch)

# add_lanes(target, i, source, j, scale) computes, on flat float32 memory and with no bounds check:
#     target[i : i + LANES] += scale * source[j : j + LANES]
# LLVM's auto-vectorizer skips loops as short as one row of class weights.
add_lanes: Any = intrinsic(_define_add_lanes)

# add_lane_products(target, i, left, j, right, k, scale) computes in the same way:
#     target[i : i + LANES] += scale * left[j : j + LANES] * right[k : k + LANES]
add_lane_products: Any = intrinsic(_define_add_lane_products)
