#!/usr/bin/env python3
"""Finds the amicable pairs whose smaller number lies in one task's range.

Two numbers are amicable if each is the sum of the other's proper divisors. The only argument is the
width of a range. The pairs go to pairs.txt, in order, so that honest hosts write equal bytes.
"""

import os
import sys
from math import isqrt


def divisor_sums(start: int, end: int) -> list[int]:
    """The sum of the proper divisors of each number from start up to end, by a sieve."""
    sums = [1] * (end - start)
    for divisor in range(2, isqrt(end) + 1):
        first = max(divisor, -(-start // divisor)) * divisor
        for multiple in range(first, end, divisor):
            other = multiple // divisor
            sums[multiple - start] += divisor if other == divisor else divisor + other
    return sums


def divisor_sum(number: int) -> int:
    """The same for one number, from its prime factors."""
    total, rest, prime = 1, number, 2
    while prime * prime <= rest:
        powers = 1
        while rest % prime == 0:
            rest, powers = rest // prime, powers * prime + 1
        total, prime = total * powers, prime + 1
    return total * (rest + 1 if rest > 1 else 1) - number


def main() -> None:
    width = int(sys.argv[1])
    start = 2 + width * int(os.environ["MUSTER_TASK"])
    with open("pairs.txt", "w") as pairs:
        for number, partner in enumerate(divisor_sums(start, start + width), start):
            if partner > number and divisor_sum(partner) == number:
                print(number, partner, file=pairs)


if __name__ == "__main__":
    main()
