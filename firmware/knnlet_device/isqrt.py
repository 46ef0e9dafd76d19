"""Integer square root, by the binary digit-by-digit method."""

import micropython


@micropython.viper
def isqrt(remainder: int, root: int) -> int:
    """Return floor(sqrt(n)) for 0 <= n < 2**31. Call as isqrt(n >> 1, n & 1).

    `n` is split because an argument of 2**30 or more would allocate.
    """
    remainder += remainder + root
    root = 0
    bit = 1 << 28
    bit <<= 2  # 2**30 as a literal would be an object, not a machine word
    while (remainder - bit) >> 31:  # remainder < bit
        bit >>= 2
    while bit:
        if (remainder - root - bit) >> 31:  # remainder < root + bit
            root >>= 1
        else:
            remainder -= root + bit
            root = (root >> 1) + bit
        bit >>= 2
    return root
