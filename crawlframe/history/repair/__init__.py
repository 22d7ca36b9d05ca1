"""Repairing a spider's queries after a redesign, from the baseline and the latest run of its history.

`trace` sees what each query gives in a replay. `examples` pairs the old results with the new pages, `selectors` and
`search` propose successors, `evidence` weighs them, `source` writes them, and `repairer` proves the whole.
"""

from crawlframe.history.repair.repairer import Repair, Repairer

__all__ = ["Repair", "Repairer"]
