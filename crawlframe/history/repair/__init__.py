"""Repairing a spider's queries after a redesign, from the baseline and the latest run of its history.

Say that `.price::text` gave "9.00" on a page in the baseline, and gives nothing on that page today.

1. `replays` runs the callbacks on both versions of a sample of pages, and `trace` notes each query with its results.
2. `examples` pairs the two versions of the page, or of a row on it, as an *example*. The old result is its *label*.
3. `search` looks for "9.00" on today's page, through `content`. `selectors` writes the selectors that lead there.
4. `evidence` puts each selector to the examples, and counts the labels that it gives again. The best one is the
   query's *successor*, unless there is an objection to it or a *rival*: one that finds the labels in another place.
5. `source` writes the successor into the spider's text, and `repairer` proves it by a replay of that text.

`steps` makes it cheap to try thousands of selectors on a page.
"""

from crawlframe.history.repair.repairer import Repair, Repairer

__all__ = ["Repair", "Repairer"]
