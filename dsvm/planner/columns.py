"""How many features a table's column may become, and how much they weigh."""

MOST_FREQUENT_CATEGORIES = 250  # of a column with too many: each further one has few rows, and widens every row
LEAST_CATEGORY_ROWS = 5  # a rarer one can only be learnt by heart
MOST_TERMS = 10_000  # of free text: these cover nearly all the words in a text, and keep a recipe small enough to send
LEAST_TERM_ROWS = 2  # a term in one row says nothing about another
MOST_COUNTED_TERMS = 400_000  # about 50 MB; beyond that, the rarer half is forgotten
LIST_POWER = 0.3  # an embedding of 384 numbers then weighs as six columns: the best balance on mixed tables


def list_variance(length: int) -> float:
    """The variance of a scaled list, summed over its places, where a column of numbers has 1.

    With 1 in every place, an embedding would drown the other columns. With 1 in all, they would drown it.
    """
    return length**LIST_POWER
