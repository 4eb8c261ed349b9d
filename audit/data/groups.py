"""Which rows belong together: patients, copies, and the units that both make."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.errors import InputError


def group_key(value: str) -> str:
    """One key for all spellings that differ only in letter case, spaces or invisible characters."""
    text = unicodedata.normalize("NFKC", value).casefold()
    return "".join(letter for letter in text if letter.isprintable() and letter != " ")


def captured_keys(ids: Iterable[str], regex: str) -> list[str | None]:
    """The key of the first capture in each file name: None without a match, and "" for an empty capture."""
    try:
        pattern = re.compile(regex)
    except re.error as error:
        raise InputError(f"--group-regex '{regex}' is not a regular expression: {error}.") from None
    if not pattern.groups:
        raise InputError(f"--group-regex '{regex}' captures nothing. Put ( ) round the patient's part.")
    matches = (pattern.search(posixpath.basename(id)) for id in ids)
    return [group_key(match[1] or "") if match else None for match in matches]


def numbered(keys: Iterable[str]) -> NDArray[np.int64]:
    """Opaque numbers in order of first appearance. Every empty key gets a number of its own."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(key or row, len(numbers)) for row, key in enumerate(keys)], np.int64)


def components(*partitions: NDArray[np.int64]) -> NDArray[np.int64]:
    """Join rows that share a number in any of the partitions, each of shape (rows,), and number the parts."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(partitions[0])
    firsts = []
    for partition in partitions:
        _, first, inverse = np.unique(partition, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    edges = np.tile(np.arange(count), len(partitions)), np.concatenate(firsts)
    _, parts = connected_components(
        coo_array((np.ones(len(edges[0])), edges), (count, count)), directed=False
    )
    return pd.factorize(parts)[0].astype(np.int64)
