"""Guessing the name that was meant."""

from __future__ import annotations

from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.75) -> str:
    """Give " Did you mean X?" for the nearest known name, or an empty string."""
    return f" Did you mean {found}?" if (found := nearest(name, known, cutoff)) else ""


def nearest(name: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    """Give the closest known name, whatever its case, if one is close."""
    from difflib import get_close_matches

    by_folded = {each.casefold(): each for each in known}
    close = get_close_matches(name.casefold(), by_folded, n=3, cutoff=cutoff)
    close.sort(key=lambda each: sorted(each) != sorted(name.casefold()))  # swapped letters are the likeliest slip
    return by_folded[close[0]] if close else None
