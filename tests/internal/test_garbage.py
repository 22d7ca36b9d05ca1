"""Importing crawlframe leaves the garbage collector as the program had set it."""

import pytest

PROGRAM = """
import gc, weakref

class Knot:
    def __init__(self):
        self.itself = self

{choice}
is_enabled, is_frozen = gc.isenabled(), gc.get_freeze_count() > 1000
knot = weakref.ref(Knot())
import crawlframe
gc.collect()
print(gc.isenabled() == is_enabled, (gc.get_freeze_count() > 1000) == is_frozen, knot())
"""


@pytest.mark.parametrize("choice", ["", "gc.disable()", "gc.freeze()"])
def test_the_collector_stays_as_it_was_and_still_finds_earlier_garbage(cli, choice):
    assert cli.python("-c", PROGRAM.format(choice=choice)).stdout == "True True None\n"
