"""Finds the recipe that a row of intrinsics/ names after `expanded`."""

from typing import Final

from dagisel.ir.edit import Expansion
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import Value
from dagisel.prepare.intrinsics import predicated, scalars, vectors
from dagisel.prepare.intrinsics.text import Recipe, Writer

_ALL: Final[tuple[Recipe, ...]] = (
    scalars.fixed_point, scalars.carryless_product, scalars.sine_and_cosine, scalars.fraction_and_whole,
    scalars.annotated, scalars.relative_pointer, scalars.vector_length, scalars.fill_with_pattern,
    vectors.interleave, vectors.deinterleave, vectors.splice, vectors.steps, vectors.partial_sum, vectors.compress,
    vectors.trailing_zeros, vectors.last_active, vectors.match, vectors.active_mask, vectors.dependence_mask,
    vectors.packed_access, vectors.histogram, vectors.access_by_bytes, predicated.predicated,
)  # fmt: skip
RECIPES: Final = {recipe.__name__: recipe for recipe in _ALL}


def write_out(call: Value, recipe: str) -> Expansion:
    writer = Writer(call, intrinsic_of(call).name)
    return writer.finish(RECIPES[recipe](writer))
