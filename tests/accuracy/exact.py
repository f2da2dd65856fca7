"""Tables exact values of the elementary functions for f64. Needs mpmath and NumPy.

`python3 exact.py exact.npz 200` writes 200 rows for each function. A row is the two arguments,
the f64 nearest to the result, and the rest of the result in units of that f64's last place.
"""

import math
import random
import sys

import numpy as np
from mpmath import mp, mpf

mp.prec = 160
rng = random.Random(1)


def between(low, high):
    return lambda: rng.uniform(low, high)


def scaled(low, high, signs=(-1, 1), around=0.0):
    """Spread evenly over the binades from 2^low to 2^high."""
    return lambda: around + rng.choice(signs) * math.ldexp(rng.uniform(1, 2), rng.randrange(low, high))


def quarter_turns():
    """As near to a zero or a pole of the circular functions as an f64 gets."""
    return float(mp.pi / 2 * round(scaled(0, 42)()))


def power():
    """A base, and an exponent that puts the result anywhere in range."""
    base = rng.choice([POSITIVE, between(0.5, 2), scaled(-50, -1, around=1.0)])()
    return base, rng.choice([between(-745, 709), between(-5, 5)])() / math.log(base)


def alike():
    """Two numbers of about the same magnitude, whatever that is."""
    x = scaled(-1074, 1018)()
    return x, x * scaled(-4, 4)()


POSITIVE, ANY = scaled(-1074, 1024, [1]), scaled(-1074, 1024)
SMALL = [scaled(-1074, 0), scaled(-60, 0), between(-1, 1)]
UNIT = SMALL + [scaled(-53, -1, [-1], 1.0), scaled(-53, -1, [1], -1.0)]
LOGARITHM = [POSITIVE, between(0.3, 3), scaled(-52, -1, around=1.0), scaled(-1074, -1020, [1])]
ANGLE = [ANY, between(-7, 7), scaled(-30, 45), quarter_turns]
PLANE = [lambda: (ANY(), scaled(-1074, 1023)()), alike]
FUNCTIONS = {
    "exp": (mp.exp, SMALL + [between(-746, 709.78), between(-746, -706), between(708, 709.78)]),
    "exp2": (lambda x: 2**x, SMALL + [between(-1076, 1024), between(-1076, -1020)]),
    "exp_m1": (mp.expm1, SMALL + [between(-45, 45), between(700, 709.78)]),
    "ln": (mp.ln, LOGARITHM),
    "log2": (lambda x: mp.log(x, 2), LOGARITHM),
    "log10": (mp.log10, LOGARITHM),
    "ln_1p": (mp.log1p, UNIT + [POSITIVE, between(0, 3)]),
    "sin": (mp.sin, ANGLE),
    "cos": (mp.cos, ANGLE),
    "tan": (mp.tan, ANGLE),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, [ANY, between(-3, 3), scaled(-60, 60)]),
    "sinh": (mp.sinh, SMALL + [between(-40, 40), between(700, 710.47)]),
    "cosh": (mp.cosh, SMALL + [between(-40, 40), between(700, 710.47)]),
    "tanh": (mp.tanh, SMALL + [between(-22, 22)]),
    "asinh": (mp.asinh, [ANY, between(-3, 3), scaled(-60, 60)]),
    "acosh": (mp.acosh, [scaled(0, 1024, [1]), between(1, 3), scaled(-52, 60, [1], 1.0)]),
    "atanh": (mp.atanh, UNIT),
    "sigmoid": (lambda x: 1 / (1 + mp.exp(-x)), SMALL + [between(-40, 40), between(-750, -700)]),
    "erf": (mp.erf, SMALL + [between(-2, 2), between(-6.5, 6.5)]),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [ANY, between(-9, 9)]),
    "atan2": (mp.atan2, PLANE),
    "hypot": (mp.hypot, PLANE),
    "powf": (mp.power, [power]),
}


def row(function, sample):
    arguments = sample if isinstance(sample, tuple) else (sample,)
    exact = function(*map(mpf, arguments))
    nearest = float(exact)
    return arguments[0], arguments[-1], nearest, float((exact - nearest) / math.ulp(nearest))


path, rows = sys.argv[1], int(sys.argv[2])
tables = {
    name: np.array([row(function, samplers[k % len(samplers)]()) for k in range(rows)])
    for name, (function, samplers) in FUNCTIONS.items()
}
np.savez_compressed(path, **tables)
