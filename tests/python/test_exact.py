"""ExactSum against Python's fractions, with neither PyTorch nor MPI."""

import math
import pickle
import random
from array import array
from fractions import Fraction

import pytest

from redop import ExactSum


def spread(generator, code, exponents, count=700):
    scales = (generator.randint(-exponents, exponents) for _ in range(count))
    return array(code, (math.ldexp(generator.uniform(-1, 1), scale) for scale in scales))


@pytest.mark.parametrize(("code", "exponents"), [("f", 2), ("f", 126), ("d", 30), ("d", 500)])
def test_sums_dots_and_means_are_the_nearest_floats(code, exponents):
    generator = random.Random(exponents)
    x, y = spread(generator, code, exponents), spread(generator, code, exponents)
    total = sum(map(Fraction, x))
    dot = sum(Fraction(a) * Fraction(b) for a, b in zip(x, y, strict=True))
    halves = ExactSum().add(x[:300]).merge(ExactSum().add(memoryview(x[300:]).toreadonly()))
    assert halves.round() == float(total)
    assert halves.round(len(x)) == float(total / len(x))
    assert halves.add(array("d", [-float(total)])).round() == float(total - Fraction(float(total)))
    assert ExactSum().add(x, times=y).round(2**64 - 1) == float(dot / (2**64 - 1))
    assert ExactSum().add(x, times=x).round() == float(sum(Fraction(a) ** 2 for a in x))


def test_a_sum_can_be_pickled_and_merged_with_itself():
    copy = pickle.loads(pickle.dumps(ExactSum().add(array("d", [1e300, 0.1])).add(array("f"))))
    assert copy.merge(copy).add(array("d", [-2e300])).round() == 0.2


def test_bad_arguments_are_refused_and_change_nothing():
    held, one = ExactSum().add(array("d", [3])), array("d", [1])
    for error, words, call in [
        (TypeError, "format 'i'", lambda: held.add(array("i", [1]))),
        (TypeError, "must be a buffer", lambda: held.add([1.0])),
        (ValueError, "make them alike", lambda: held.add(one, times=one + one)),
        (ValueError, "make them alike", lambda: held.add(one, times=array("f", [1]))),
        (TypeError, "must be an ExactSum", lambda: held.merge(one)),
        (ValueError, "divisor is 0", lambda: held.round(0)),
        (ValueError, "divisor is -1", lambda: held.round(-1)),
        (TypeError, "float", lambda: held.round(2.0)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert held.round() == 3
