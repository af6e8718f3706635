"""Random choices and inputs drawn from SHAKE-128, so that no version of Python or NumPy can change them."""

import hashlib

import numpy as np

# Bits of exponent and of fraction.
FLOAT_LAYOUTS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}


class Dice:
    def __init__(self, seed):
        self._seed = seed
        self._throws = 0

    def _bytes(self, count):
        self._throws += 1
        return hashlib.shake_128(f"{self._seed}/{self._throws}".encode()).digest(count)

    def words(self, count):
        return np.frombuffer(self._bytes(8 * count), "<u8")

    def below(self, limit):
        return int.from_bytes(self._bytes(16), "little") % limit

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def pick(self, options):
        """One of a list, or one word of a string."""
        options = options.split() if isinstance(options, str) else list(options)
        return options[self.below(len(options))]


def width(kind):
    """The bits in a value of a PTX type."""
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    return {"pred": 1, "angle": 32, "e4m3": 8, "e5m2": 8}.get(kind) or int(kind.lstrip("bfstu"))


def values(dice, kind, lanes, operand=0, edge_percent=30):
    """Bit patterns of a PTX type, or of `angle`, a single below 4 in size.

    Where there are lanes enough, operands 0 and 1 begin with every pair of edge cases.
    """
    if kind.endswith("x2"):
        half = kind[:-2]
        return values(dice, half, lanes, operand) | values(dice, half, lanes, operand=2) << width(half)
    if kind == "angle":
        return _floats(dice, "f32", lanes, dice.words(lanes) % 6 + 123)
    edges = np.array(_float_edges(kind) if kind in FLOAT_LAYOUTS else _integer_edges(width(kind)), np.uint64)
    ordinary = _ordinary_floats(dice, kind, lanes) if kind in FLOAT_LAYOUTS else _integers(dice, width(kind), lanes)
    drawn = np.where(dice.words(lanes) % 100 < edge_percent, edges[dice.words(lanes) % len(edges)], ordinary)
    if operand < 2 and lanes >= len(edges) ** 2:
        drawn[: len(edges) ** 2] = (np.tile if operand == 0 else np.repeat)(edges, len(edges))
    return drawn


def _integer_edges(bits):
    top = 1 << bits - 1
    small = [0, 1, 2, 3, 7, 8, 15, 16, 24, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, -1, -2, -7, -32, -128, -129]
    large = [0x7FFF, 0x8000, 0xFFFF, 2**23, 2**24 + 1, 2**31, 2**32 - 1, 2**53 + 1, top - 1, top, top + 1]
    return sorted({value % 2**bits for value in small + large})


def _integers(dice, bits, lanes):
    """Half have full length, and half are shorter, of either sign."""
    shifts = dice.words(lanes) % (2 * bits)
    shortened = dice.words(lanes).view("<i8") >> (64 - bits + shifts * (shifts < bits)).astype("<i8")
    return shortened.view("<u8") & 2**bits - 1


def _float_edges(kind):
    exponent_bits, fraction_bits = FLOAT_LAYOUTS[kind]
    unit = 1 << fraction_bits
    one, infinity = (2 ** (exponent_bits - 1) - 1) * unit, (2**exponent_bits - 1) * unit
    either_sign = [0, 1, unit - 1, unit, unit + 1, one - unit, one, one + unit // 2, infinity - 1, infinity]
    either_sign += [infinity + unit // 2 + 5, min(one + 31 * unit, infinity - unit)]
    positive = [one - 1, one - 2, one + 1, one + unit, one + unit + unit // 4, 2 * unit - 1, infinity + 1]
    positive += [one - (fraction_bits + 1) * unit, *(min(one + n * unit, infinity - 2) for n in (8, 16, 32, 63, 64))]
    if kind == "f64":  # Around the smallest normal single, and the largest single.
        positive += [one - 126 * unit - 1, one - 126 * unit - 2**29, one + 128 * unit - 2**28]
    return either_sign + [value | unit << exponent_bits for value in either_sign] + positive


def _ordinary_floats(dice, kind, lanes):
    """Mostly near 1, where sums and products interact, some up to 2**40 from it, and some of any size."""
    exponents = 2 ** FLOAT_LAYOUTS[kind][0]
    spread = np.array([8, 8, 8, 8, 8, 24, min(80, exponents), exponents], np.uint64)[dice.words(lanes) % 8]
    return _floats(dice, kind, lanes, exponents // 2 - spread // 2 + dice.words(lanes) % spread)


def _floats(dice, kind, lanes, exponent):
    exponent_bits, fraction_bits = FLOAT_LAYOUTS[kind]
    # Short fractions make exact results and ties.
    cleared = dice.words(lanes) % (3 * fraction_bits)
    cleared = cleared * (cleared < fraction_bits)
    fraction = dice.words(lanes) % 2**fraction_bits >> cleared << cleared
    return (dice.words(lanes) % 2 << exponent_bits | exponent) << fraction_bits | fraction
