"""Find similar ids among thousands, at a cost for each query that does not grow with their number."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from policies.model.formatting import find_nearest_name

#: The names compared on each side of the query, in the order of prefixes and in that of suffixes.
_NEIGHBOUR_COUNT = 3
#: Shorter words that differ in one letter are usually distinct codes, such as `us` and `uk`.
_MIN_WORD_LENGTH = 4


class NameIndex:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names, key=lambda name: (name.lower(), name))

    def find_misspelled(self, query: str) -> list[str]:
        """List the names of which `query` is probably a misspelling: one typing error, letter case or separators."""
        candidates = {name for key in _list_deletions(query) for name in self._names_by_deletion.get(key, ())}
        return sorted(name for name in candidates if _is_misspelling(query, name))

    def find_nearest(self, query: str) -> str | None:
        """Return the most similar name, or None if none is similar."""
        # Authors often omit the prefix that a task group adds, which makes the spelling very different.
        if qualified_name := self._names_by_suffix.get(query):
            return qualified_name
        candidates = self.find_misspelled(query)
        if not candidates:
            prefix_index = bisect.bisect(self._names, query.lower(), key=str.lower)
            suffix_index = bisect.bisect(self._names_in_suffix_order, _reverse_name(query), key=_reverse_name)
            for names, index in ((self._names, prefix_index), (self._names_in_suffix_order, suffix_index)):
                candidates += names[max(index - _NEIGHBOUR_COUNT, 0) : index + _NEIGHBOUR_COUNT]
        return find_nearest_name(query, candidates)

    @cached_property
    def _names_by_deletion(self) -> dict[str, list[str]]:
        names_by_deletion = defaultdict(list)
        for name in self._names:
            for key in _list_deletions(name):
                names_by_deletion[key].append(name)
        return names_by_deletion

    @cached_property
    def _names_by_suffix(self) -> dict[str, str]:
        return {name[dot.end() :]: name for name in reversed(self._names) for dot in re.finditer(r"\.", name)}

    @cached_property
    def _names_in_suffix_order(self) -> list[str]:
        return sorted(self._names, key=_reverse_name)


def _reverse_name(name: str) -> str:
    return name.lower()[::-1]


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _list_deletions(name: str) -> set[str]:
    """Return the letters and digits of `name`, and each variant without one letter. Names one edit apart share one."""
    text = "".join(_split_words(name))
    return {text, *(text[:index] + text[index + 1 :] for index, letter in enumerate(text) if not letter.isdigit())}


def _is_misspelling(query: str, name: str) -> bool:
    query_words, words = _split_words(query), _split_words(name)
    if re.findall(r"\d+", query) != re.findall(r"\d+", name):
        return False
    if "".join(query_words) == "".join(words):
        return True
    if len(query_words) != len(words):
        return False
    differing = [pair for pair in zip(query_words, words, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    shorter, longer = sorted(differing[0], key=len)
    if len(shorter) < len(longer):
        return len(shorter) > 1
    pairs = [pair for pair in zip(shorter, longer, strict=True) if pair[0] != pair[1]]
    is_transposition = len(pairs) == 2 and pairs[0] == pairs[1][::-1]
    return len(shorter) >= _MIN_WORD_LENGTH and (len(pairs) == 1 or is_transposition)
