"""One timer for all downloads rings for each when a timer of its own would."""

from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.task import Clock

from crawlframe.core.client.deadlines import Deadlines

seconds = st.integers(1, 8)


class Download:
    timed_out_at = None

    def __init__(self, clock, extensions):
        self.clock, self.extensions = clock, extensions

    def earns_more_time(self):
        self.extensions -= 1
        return self.extensions >= 0

    def time_out(self, seconds):
        self.timed_out_at = self.clock.seconds()


@given(st.lists(st.tuples(seconds, seconds, seconds, st.integers(0, 2)), max_size=8))
def test_a_download_times_out_when_it_is_due_unless_it_has_ended(plans):
    clock = Clock()
    deadlines, downloads, expected = Deadlines(clock), [], []
    for start, timeout, length, extensions in plans:
        downloads.append(download := Download(clock, extensions))
        clock.callLater(start, deadlines.add, download, timeout)
        clock.callLater(start + length + 0.5, deadlines.remove, download)
        allowed = timeout * (1 + extensions)
        expected.append(start + allowed if allowed <= length else None)
    clock.pump([0.5] * 34)
    assert [download.timed_out_at for download in downloads] == expected
    assert clock.getDelayedCalls() == []
