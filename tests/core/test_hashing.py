import numpy as np

from hypermargin.core.hashing import hash_rows


def test_row_hash_is_a_fixed_polynomial_of_the_bits():
    row = np.float32([1.5, -2, 1e-3])
    terms = (int(bits) * 0x9E3779B97F4A7C15**i for i, bits in enumerate(row.view("u4"), 1))
    assert hash_rows(row[None]).tolist() == [sum(terms) % 2**64]
