"""Guessing the name that was meant."""

from __future__ import annotations

from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.75) -> str:
    """Return " Did you mean X?" for the nearest known name, or an empty string."""
    return f" Did you mean {found}?" if (found := nearest(name, known, cutoff)) else ""


def nearest(name: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    """Return the closest known name, whatever its case, if one is close."""
    folded = name.casefold()
    by_folded = {each.casefold(): each for each in known}
    if not (candidates := _within_reach(folded, by_folded, cutoff)):
        return None
    from difflib import get_close_matches

    close = get_close_matches(folded, candidates, n=3, cutoff=cutoff)
    close.sort(key=lambda each: sorted(each) != sorted(folded))  # swapped letters are the likeliest slip
    return by_folded[close[0]] if close else None


def _within_reach(name: str, known: Iterable[str], cutoff: float) -> list[str]:
    """Rule out cheaply, without difflib, the names that have too few letters in common for its ratio."""
    letters = set(name)

    def may_match(other: str) -> bool:
        needed = cutoff * (len(name) + len(other)) / 2 - 1e-9
        return (
            min(len(name), len(other)) >= needed
            and len(name) - len(letters.difference(other)) >= needed
            and len(other) - len(set(other) - letters) >= needed
        )

    return list(filter(may_match, known))
