"""How a fused kernel is called: `kernel(table, *operands, *results, workspace)`. Exported files rely on this.

The kernel runs over rows * terms * inner places, in row-major order, and a sum adds up the terms. The table lists:

    rows, terms, inner, hands, partials
    for each result    SKIP, STORE (at every place) or SUM (to rows * inner elements)
    for each read      the number of its axes, and each one's length and stride in elements, innermost first;
                       before them, for a read of type "index", its value at the first place
    optionally         first, last, repeats, pitch, limit: take only the places below limit from first + i * pitch to
                       last + i * pitch, and leave the sums unfinished; with no repeats, finish them

An operand is a tensor, whose own shape is not looked at, or a number; reads of type "index" have none. The workspace
holds float64 partial sums: rows * partials * inner for each result that is summed, and twice that for a float64. An
integer result has 64-bit integers in their place. A complex result is only ever stored, with its parts interleaved.

A sum's order depends only on how many terms it has. They are dealt in turn to `hands` partial sums, until each has
DEALT of them, and then to new ones. While several partial sums remain, every n-th of them is added into one, in order,
for the least n that gives each at most DEALT.
"""

SKIP, STORE, SUM = range(3)
HEADER = ("rows", "terms", "inner", "hands", "partials")
PIECE = ("first", "last", "repeats", "pitch", "limit")
FINISH = (0, 0, 0, 0, 0)
MOST_AXES = 8
DEALT = 64
MOST_HANDS = 32


def dealing(terms: int) -> tuple[int, int]:
    """The hands, and how many partial sums there are in all."""
    hands = min(1 << (max(terms - 1, 0) // DEALT).bit_length(), MOST_HANDS)
    rounds, rest = divmod(terms, hands * DEALT)
    return hands, rounds * hands + min(rest, hands)


def words(dtype: str) -> int:
    """How many float64 make one partial sum of a result."""
    return 2 if dtype == "float64" else 1
