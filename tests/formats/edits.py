"""Every way to change one value in a description, for tests that an edited file is refused or else works."""

from copy import deepcopy
from functools import reduce
from operator import getitem

REMOVED = "(removed)"
ODD_VALUES = [REMOVED, None, True, "", "x", "\ud800", [], [0], {}, 0, 1, -1, 0.5, 2**31, 10**30, 1e308, -1e308, 5e-324]


def places(value, path=()):
    """The path of each value within it. Of a long list, the two ends stand for the rest."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if isinstance(value, list) and len(value) > 16:
        keys = 0, len(value) - 1
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def edited(description, path, value):
    copy = deepcopy(description)
    parent = reduce(getitem, path[:-1], copy)
    if value is REMOVED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return copy
