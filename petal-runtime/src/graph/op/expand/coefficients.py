"""Derives the polynomials of coefficients.rs, by Remez exchange. Needs mpmath and NumPy.

Run it as `python3 coefficients.py > coefficients.rs`, and then run rustfmt.
"""

from itertools import groupby

from mpmath import mp, mpf
from numpy import float32

mp.dps = 70
GRID = 1200


def minimax(target, weight, low, high, terms):
    """The coefficients that minimise the largest `weight * |polynomial - target|`, and that error."""
    xs = [low + (high - low) * mp.sin(mp.pi * (k + 0.5) / GRID / 2) ** 2 for k in range(GRID)]
    ys, ws = [target(x) for x in xs], [weight(x) for x in xs]
    nodes = [int(GRID * (k + 0.5) / (terms + 1)) for k in range(terms + 1)]
    while True:
        rows = [[xs[n] ** p for p in range(terms)] + [(-1) ** k / ws[n]] for k, n in enumerate(nodes)]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), [ys[n] for n in nodes])
        errors = [w * (mp.polyval(coefficients[::-1], x) - y) for x, y, w in zip(xs, ys, ws)]
        size = lambda n: abs(errors[n])
        nodes = [max(run, key=size) for _, run in groupby(range(GRID), lambda n: errors[n] > 0)]
        while len(nodes) > terms + 1:
            nodes.pop(0 if size(nodes[0]) < size(nodes[-1]) else -1)
        worst = max(map(size, nodes))
        if worst < 1.01 * abs(level):
            return coefficients, worst


def in_square(function):
    return lambda z: function(mp.sqrt(z))


HALF_LN_2 = mp.ln(2) / 2 * mpf("1.001")
QUARTER_TURN = (mp.pi / 4 * mpf("1.01")) ** 2
LN_RANGE = (3 - 2 * mp.sqrt(2)) ** 2 * mpf("1.0001")

# Name, meaning, target, the weight that makes errors relative to the final result, and then the
# interval and the number of terms for f32 and for f64.
POLYNOMIALS = [
    ("EXP", "`exp(r) = 1 + r + r² P(r)`, for `|r| <= ln(2) / 2`",
     lambda r: (mp.expm1(r) - r) / r**2, lambda r: max(abs(r * r / mp.expm1(r)), mpf("0.02")),
     (-HALF_LN_2, HALF_LN_2, 5), (-HALF_LN_2, HALF_LN_2, 10)),
    ("LN", "`2 atanh(s) = 2s - s³ P(s²)`, for `|s| <= 3 - 2√2`",
     in_square(lambda s: 2 * (s - mp.atanh(s)) / s**3), lambda z: z / 2,
     (0, LN_RANGE, 3), (0, LN_RANGE, 7)),
    ("LN_PRECISE", "`2 atanh(s) = 2s + 2s³/3 + s⁵ P(s²)`, for `|s| <= 3 - 2√2`",
     in_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), lambda z: z * z / 2,
     (0, LN_RANGE, 3), (0, LN_RANGE, 8)),
    ("SIN", "`sin(r) = r + r³ P(r²)`, for `|r| <= π/4`",
     in_square(lambda r: (mp.sin(r) - r) / r**3), in_square(lambda r: r**3 / mp.sin(r)),
     (0, QUARTER_TURN, 3), (0, QUARTER_TURN, 6)),
    ("COS", "`cos(r) = 1 - r²/2 + r⁴ P(r²)`, for `|r| <= π/4`",
     in_square(lambda r: (mp.cos(r) - 1 + r * r / 2) / r**4), in_square(lambda r: r**4 / mp.cos(r)),
     (0, QUARTER_TURN, 3), (0, QUARTER_TURN, 6)),
    ("ATAN", "`atan(t) = t + t³ P(t²)`, for `|t| <= 1`",
     in_square(lambda t: (mp.atan(t) - t) / t**3), in_square(lambda t: t**3 / mp.atan(t)),
     (0, 1, 8), (0, 1, 20)),
    ("ERF", "`ln(1 - erf(a)) = -a + a P(a)`, from 0 to where `erf` rounds to 1",
     lambda a: mp.ln(mp.erfc(a)) / a + 1, lambda a: a * mp.erfc(a) / mp.erf(a),
     (0, 4, 8), (0, 6, 23)),
]

print("//! Minimax polynomials, constant term first. `coefficients.py` writes this file.\n")
print("use super::value::Polynomial;")
for name, meaning, target, weight, *precisions in POLYNOMIALS:
    (narrow, narrow_error), (wide, wide_error) = (minimax(target, weight, *p) for p in precisions)
    print(f"\n/// {meaning}.\n///")
    print(f"/// The relative errors are {float(narrow_error):.1e} and {float(wide_error):.1e}.")
    print(f"pub(super) const {name}: Polynomial = Polynomial {{")
    print(f"    single: &[{', '.join(str(float32(c)) for c in narrow)}],")
    print(f"    double: &[{', '.join(repr(float(c)) for c in wide)}],\n}};")
