"""Format the phrases that messages share. Ids and code in a message are enclosed in backticks."""

import shlex
from collections.abc import Iterable, Sequence, Set

#: The minimum `difflib` similarity ratio of a suggested name.
_SIMILARITY_CUTOFF = 0.6


def format_count(count: int, noun: str) -> str:
    """Return `1 task` or `1,200 tasks`."""
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def format_list(items: Sequence[str], limit: int | None = 5, separator: str = ", ") -> str:
    """Join the first `limit` items, and count the others."""
    shown = items[:limit]
    omitted_count = len(items) - len(shown)
    return separator.join(shown) + (f"{separator.lstrip(',')}and {omitted_count} more" if omitted_count else "")


def format_ids(ids: Sequence[str], limit: int = 8) -> str:
    """Return "`a`, `b` and `c`", counting the ids after the first `limit`."""
    shown = [f"`{each}`" for each in ids[:limit]]
    if len(ids) > limit:
        shown.append(f"{len(ids) - limit} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def format_choice(branch_id: str, chosen_ids: Set[str]) -> str:
    return f"`{branch_id}` chooses {format_ids(sorted(chosen_ids)) or 'nothing'}"


def format_steps(*changes: str) -> str:
    """Join the changes of one fix into a sentence."""
    text = "; ".join(changes)
    return f"{text[0].upper()}{text[1:]}."


def find_nearest_name(name: str, candidates: Iterable[str], cutoff: float = _SIMILARITY_CUTOFF) -> str | None:
    """Return the candidate that is most similar to `name`, ignoring case, or None if none reaches `cutoff`."""
    from difflib import get_close_matches

    by_lowercase = {candidate.lower(): candidate for candidate in sorted(candidates)}
    matches = get_close_matches(name.lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[matches[0]] if matches else None


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean `x`?", with the leading space, or an empty string if no candidate is similar."""
    nearest = find_nearest_name(name, candidates)
    return f" Did you mean `{nearest}`?" if nearest else ""


def format_command(name: str, ids: Sequence[str], map_index: int = -1, flags: Sequence[str] = ()) -> str:
    """Return a `skipguard` command line, quoted for a shell."""
    options = [*(["--map-index", str(map_index)] if map_index >= 0 else []), *flags]
    words = [*options, "--", *ids] if any(each.startswith("-") for each in ids) else [*ids, *options]
    return shlex.join(["skipguard", name, *words])
