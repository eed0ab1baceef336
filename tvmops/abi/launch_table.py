"""How a fused kernel is called: `kernel(table, *operands, *results, workspace)`. Exported files rely on this.

The kernel runs over a (rows, terms, inner) grid in row-major order. Each point is a *place*, and a sum runs along
`terms`. A *read* is one operand, seen through one set of strides. The table lists:

    rows, terms, inner, accumulators, partials
    for each result    SKIP, STORE (at every place) or SUM (to rows * inner elements)
    for each read      the number of its axes, and each one's length and stride in elements, innermost first;
                       before them, for a read of type "index", its value at the first place
    optionally         first, last, repeats, pitch, limit: take only the places below limit from first + i * pitch to
                       last + i * pitch, and leave the sums unfinished; with no repeats, finish them

An operand is a tensor, whose own shape is not looked at, or a number; reads of type "index" have none. The workspace
holds float64 partial sums: rows * partials * inner for each result that is summed, and twice that for a float64. An
integer result has 64-bit integers in their place. A complex result is only ever stored, with its parts interleaved.

A sum's order depends only on how many terms it has. Term after term goes to the next of `accumulators` partial sums,
round and round, until each has TERMS_PER_PARTIAL terms. Then a new set starts. While several partial sums remain, every
n-th of them is added into one, in order, for the least n that adds at most TERMS_PER_PARTIAL into each.
"""

SKIP, STORE, SUM = range(3)
HEADER = ("rows", "terms", "inner", "accumulators", "partials")
PIECE = ("first", "last", "repeats", "pitch", "limit")
FINISH = (0, 0, 0, 0, 0)
MOST_AXES = 8
TERMS_PER_PARTIAL = 64
MOST_ACCUMULATORS = 32
_DOUBLED_WHEN_FULL = [1 << power for power in range(MOST_ACCUMULATORS.bit_length() - 1)]


def partial_sums(terms: int) -> tuple[int, int]:
    """How many partial sums are filled side by side, and how many there are in all.

    It has no branch, so that it also takes the symbolic length of `graph/any_length.py`.
    """
    accumulators = 1 + sum(count * (terms > count * TERMS_PER_PARTIAL) for count in _DOUBLED_WHEN_FULL)
    block = accumulators * TERMS_PER_PARTIAL
    rounds, rest = terms // block, terms % block
    return accumulators, (rounds + (rest > accumulators)) * accumulators + (rest <= accumulators) * rest


def words(dtype: str) -> int:
    """How many float64 make one partial sum of a result."""
    return 2 if dtype == "float64" else 1
