"""The implicit design matrix Z of an additive model, and its products.

The effects at a variable's slots are `basis @ coefficients`, so Z has one column per basis
function. Only the slot positions are stored (see `terms`); Z is built one chunk of rows at a time.
"""

from collections.abc import Callable, Iterator
from itertools import batched

import numpy as np

from hypermargin.core.compilation.jit import compiled
from hypermargin.core.errors import InputError
from hypermargin.core.threads import get_thread_count, make_slices, thread_map

MAX_COEFFICIENTS = 6000
_CHUNK_ROWS = 2048
_MIN_PARALLEL_OPERATIONS = 2e8  # multiplications in one Gram matrix


class DesignMatrix:
    """The matrix Z. Its last column is 1, so the last coefficient is the intercept.

    `positions` is float32 of shape (n_rows, n_variables). `bases` holds one array of shape
    (n_slots, n_basis_functions) per variable.
    """

    def __init__(
        self, positions: np.ndarray, bases: list[np.ndarray], n_jobs: int | None = None
    ) -> None:
        slot_counts, column_counts = np.array([basis.shape for basis in bases]).T
        self.n_columns = int(column_counts.sum()) + 1
        if self.n_columns > MAX_COEFFICIENTS:
            raise InputError(
                f"These {len(bases):,} variables need {self.n_columns:,} coefficients, which "
                f"exceeds the limit of {MAX_COEFFICIENTS:,}. Select fewer variables or merge rare "
                "categories."
            )
        self.positions = positions
        self.slot_offsets = np.append(0, slot_counts.cumsum())
        self.column_offsets = np.append(0, column_counts.cumsum())
        self.variable_indices = np.repeat(np.arange(len(bases)), column_counts)
        self.n_jobs = n_jobs if len(positions) * self.n_columns**2 > _MIN_PARALLEL_OPERATIONS else 1
        # The bases are stacked; a padding row keeps `slot + 1` in bounds for the last slot.
        self._bases = np.zeros((self.slot_offsets[-1] + 1, max(column_counts.max(), 1)))
        for offset, basis in zip(self.slot_offsets, bases, strict=False):
            self._bases[offset : offset + len(basis), : basis.shape[1]] = basis
        first_columns = np.append(np.repeat(self.column_offsets[:-1], slot_counts), 0)
        self._column_indices = np.minimum(
            first_columns[:, None] + np.arange(self._bases.shape[1]), self.n_columns - 1
        )
        self._bases_float32 = self._bases.astype(np.float32)

    def compute_effects(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the effects at the slots of all variables, concatenated."""
        return self._compute_padded_effects(coefficients)[:-1]

    def compute_scores(self, coefficients: np.ndarray) -> np.ndarray:
        """Return Z @ `coefficients`."""
        scores = np.full(len(self.positions), coefficients[-1])
        _add_effects(
            self.positions, self.slot_offsets, self._compute_padded_effects(coefficients), scores
        )
        return scores

    def compute_moments(self, values: np.ndarray) -> np.ndarray:
        """Return Zᵀ @ `values`."""
        slot_sums = np.zeros(len(self._bases))
        _add_to_slots(self.positions, self.slot_offsets, values, slot_sums)
        products = self._bases * slot_sums[:, None]
        moments = np.bincount(self._column_indices.ravel(), products.ravel(), self.n_columns)
        moments[-1] = values.sum()
        return moments

    def compute_gram(self, weights: np.ndarray) -> np.ndarray:
        """Return Zᵀ diag(`weights`) Z, accumulated from float32 chunks."""

        def compute_chunk_gram(row_indices: np.ndarray) -> np.ndarray:
            chunk = self.build_rows(row_indices, np.sqrt(weights[row_indices]))
            return chunk.T @ chunk

        gram = np.zeros((self.n_columns, self.n_columns))
        for chunk_gram in self._map_chunks(compute_chunk_gram, np.flatnonzero(weights)):
            gram += chunk_gram
        return gram

    def compute_squared_norms(self, lower_triangular: np.ndarray) -> np.ndarray:
        """Return ‖`lower_triangular` @ z‖² for every row z of Z."""
        lower_triangular = lower_triangular.astype(np.float32)
        blocks = [lower_triangular[rows, : rows.stop].T for rows in make_slices(self.n_columns, 96)]

        def compute_chunk_norms(row_indices: np.ndarray) -> np.ndarray:
            chunk = self.build_rows(row_indices, np.ones(len(row_indices)))
            squared_norms = np.zeros(len(row_indices))
            for block in blocks:
                product = chunk[:, : len(block)] @ block
                squared_norms += np.einsum("ij,ij->i", product, product)
            return squared_norms

        return np.concatenate(
            list(self._map_chunks(compute_chunk_norms, np.arange(len(self.positions))))
        )

    def build_rows(self, row_indices: np.ndarray, row_scales: np.ndarray) -> np.ndarray:
        """Return Z[`row_indices`] as float32, with each row multiplied by its scale."""
        out = np.empty((len(row_indices), self.n_columns), np.float32)
        layout = self.slot_offsets, self.column_offsets, self._bases_float32
        _fill_rows(self.positions, *layout, row_indices, row_scales.astype(np.float32), out)
        return out

    def _compute_padded_effects(self, coefficients: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self._bases, coefficients[self._column_indices])

    def _map_chunks[Result](
        self, function: Callable[[np.ndarray], Result], row_indices: np.ndarray
    ) -> Iterator[Result]:
        """Yield the result of each chunk in order, so that sums do not depend on `n_jobs`."""
        chunks = np.array_split(row_indices, 2 * (len(row_indices) // (2 * _CHUNK_ROWS) + 1))
        for batch in batched(chunks, 2 * get_thread_count(self.n_jobs), strict=False):
            yield from thread_map(function, batch, self.n_jobs)


@compiled
def _add_effects(
    positions: np.ndarray, slot_offsets: np.ndarray, effects: np.ndarray, scores: np.ndarray
) -> None:
    """Add to `scores` the sum of each row's interpolated `effects`."""
    for row in range(positions.shape[0]):
        total = 0.0
        for variable in range(positions.shape[1]):
            floor = np.int32(positions[row, variable])
            slot, fraction = slot_offsets[variable] + floor, positions[row, variable] - floor
            total += effects[slot] + fraction * (effects[slot + 1] - effects[slot])
        scores[row] += total


@compiled
def _add_to_slots(
    positions: np.ndarray, slot_offsets: np.ndarray, values: np.ndarray, slot_sums: np.ndarray
) -> None:
    """Add `values` to `slot_sums` by interpolation weight: the transpose of `_add_effects`."""
    for row in range(positions.shape[0]):
        for variable in range(positions.shape[1]):
            floor = np.int32(positions[row, variable])
            slot, fraction = slot_offsets[variable] + floor, positions[row, variable] - floor
            slot_sums[slot] += values[row] * (1 - fraction)
            slot_sums[slot + 1] += values[row] * fraction


@compiled
def _fill_rows(
    positions: np.ndarray,
    slot_offsets: np.ndarray,
    column_offsets: np.ndarray,
    bases: np.ndarray,
    row_indices: np.ndarray,
    row_scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[i] to row_scales[i] * Z[row_indices[i]]."""
    for i in range(len(row_indices)):
        for variable in range(positions.shape[1]):
            position = positions[row_indices[i], variable]
            floor = np.int32(position)
            upper_weight = row_scales[i] * (position - np.float32(floor))
            lower_weight = row_scales[i] - upper_weight
            # Unsigned indices skip Numba's negative-index checks, which cost more than the sum.
            slot = np.uint64(slot_offsets[variable] + floor)
            first_column, next_slot = np.uint64(column_offsets[variable]), slot + np.uint64(1)
            for j in range(np.uint64(column_offsets[variable + 1]) - first_column):
                lower_value, upper_value = bases[slot, j], bases[next_slot, j]
                out[i, first_column + j] = lower_weight * lower_value + upper_weight * upper_value
        out[i, -1] = row_scales[i]
