"""An HTTP/2 connection, which carries many requests at once."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError, StreamClosedError
from h2.settings import SettingCodes, Settings
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure

from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import Latch
from crawlframe.core.client.dial import Dial, Peer
from crawlframe.core.client.http2.stream import FrameSplitter, GoAway, HeadDecoder, Stream, error_name
from crawlframe.core.client.reader import MAX_HEAD_BYTES
from crawlframe.exceptions import DownloadCancelledError, DownloadFailedError

if TYPE_CHECKING:
    from crawlframe.core.client.http2.pool import Http2Pool

# A download gets at most one window for each round trip, so the protocol's 64 KiB would slow it. These are Chrome's.
STREAM_WINDOW = 6 * 1024 * 1024
CONNECTION_WINDOW = 15 * 1024 * 1024
# Pings, interim replies and empty frames cost a server nothing, and are not held back by a window.
MAX_IDLE_FRAMES = 10_000


def _new_session(max_frame_size: int, decoder: HeadDecoder) -> H2Connection:
    """Return h2's side of a connection, with the preface ready to send. `fields` does the checking of headers."""
    session = H2Connection(
        H2Configuration(
            validate_outbound_headers=False, validate_inbound_headers=False, normalize_inbound_headers=False
        )
    )
    wishes = {
        SettingCodes.ENABLE_PUSH: 0,
        SettingCodes.INITIAL_WINDOW_SIZE: STREAM_WINDOW,
        SettingCodes.MAX_FRAME_SIZE: max_frame_size,
        SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES,
    }
    session.local_settings = Settings(client=True, initial_values=wishes)
    session.max_inbound_frame_size = max_frame_size
    session.decoder = decoder
    session.initiate_connection()
    session.increment_flow_control_window(CONNECTION_WINDOW - session.inbound_flow_control_window)
    # A server that pushes all the same has its streams reset, rather than the connection ended.
    session.local_settings = Settings(client=True, initial_values={**wishes, SettingCodes.ENABLE_PUSH: 1})
    return session


class Http2Connection(Protocol):
    """An HTTP/2 connection.

    It takes requests from the moment it starts to dial, and holds back those that the server has no room for.
    """

    transport: Any = None
    _peer: Peer

    def __init__(self, pool: Http2Pool, dial: Dial, max_frame_size: int) -> None:
        self.route = dial.route
        self.closed = Latch()
        self._pool = pool
        self._dial = dial
        self._decoder = HeadDecoder()
        self._session = _new_session(max_frame_size, self._decoder)
        self._splitter = FrameSplitter(max_frame_size)
        self._waiting: dict[Stream, None] = {}
        self._open: dict[int, Stream] = {}
        self._unsent: dict[int, memoryview] = {}  # the rest of each body, by stream
        self._reads = 0
        self._idle_frames = 0  # in a row
        self._has_settings = False
        self._has_answered = False
        self._retired = False  # it takes no more requests, and closes after its last
        self._last_words = "The server closed the connection without a reply"

    async def connect(self) -> None:
        try:
            self._peer = await self._dial.connect(self)
        except Exception as error:
            self._fail_all(error)
            return
        if self.transport.negotiatedProtocol != b"h2":
            self._pool.give_up_on(self.route)
            self._retire()
        self._advance()

    # Sending

    def send(self, stream: Stream) -> None:
        self._waiting[stream] = None
        stream.transfer.abort = partial(self._withdraw, stream)
        self._advance()

    def _advance(self) -> None:
        """After any event: send what can be sent now, and close or go idle if nothing is left."""
        session = self._session
        while self._waiting and self._has_settings and len(self._open) < session.remote_settings.max_concurrent_streams:
            self._open_stream(next(iter(self._waiting)))
        for stream_id in list(self._unsent):
            self._send_body(stream_id)
        if not self._open and not self._waiting:
            if self._retired:
                self.drop()
                return
            self._pool.release(self)
        if self.transport is not None and (data := session.data_to_send()):
            self.transport.write(data)

    def _open_stream(self, stream: Stream) -> None:
        del self._waiting[stream]
        stream_id, body = self._session.get_next_available_stream_id(), stream.transfer.request.body
        self._session.send_headers(stream_id, stream.fields, end_stream=not body)
        self._open[stream_id] = stream
        if body:
            self._unsent[stream_id] = memoryview(body)
        stream.transfer.abort = partial(self._cancel, stream_id, self._reads)

    def _send_body(self, stream_id: int) -> None:
        session, rest = self._session, self._unsent.pop(stream_id)
        while rest and (size := min(session.local_flow_control_window(stream_id), session.max_outbound_frame_size)) > 0:
            self._idle_frames = 0  # a long upload is answered by nothing but window updates
            session.send_data(stream_id, bytes(rest[:size]), end_stream=len(rest) <= size)
            rest = rest[size:]
        if rest:
            self._unsent[stream_id] = rest

    # Giving up one download

    def _withdraw(self, stream: Stream) -> None:
        del self._waiting[stream]
        if not self._has_settings:  # a stalled handshake would otherwise go on taking requests for ever
            self._retire()
        self._advance()

    def _cancel(self, stream_id: int, reads_when_sent: int) -> None:
        self._release(stream_id)
        if self._reads == reads_when_sent:  # silent ever since: the connection may be dead
            self._retire()
        self._advance()

    def _release(self, stream_id: int) -> Stream:
        """Take a stream off this connection, and reset it unless both sides have ended it."""
        self._reset(stream_id)
        return self._take(stream_id)

    def _take(self, stream_id: int) -> Stream:
        stream = self._open.pop(stream_id)
        stream.transfer.abort = None
        self._unsent.pop(stream_id, None)
        return stream

    def _reset(self, stream_id: int) -> None:
        with suppress(StreamClosedError):
            self._session.reset_stream(stream_id, ErrorCodes.CANCEL)

    # Receiving

    def dataReceived(self, data: bytes) -> None:
        self._reads += 1
        try:
            for frame in self._splitter.feed(data):
                self._idle_frames += 1
                if self._idle_frames > MAX_IDLE_FRAMES:
                    raise DownloadFailedError(f"The server exceeds the limit of {MAX_IDLE_FRAMES} frames with no reply")
                if isinstance(frame, GoAway):
                    self._on_goaway(frame)
                else:
                    for event in self._session.receive_data(frame):
                        self._on_event(event)
            self._advance()
        except DownloadFailedError as error:
            self._fail_all(error)
        except ProtocolError as error:
            self._fail_all(DownloadFailedError(f"The server broke the rules of HTTP/2: {describe(error)}"))

    def _on_event(self, event: Any) -> None:
        if isinstance(event, events.RemoteSettingsChanged):
            self._has_settings = True
        elif isinstance(event, events.PushedStreamReceived):
            self._reset(event.pushed_stream_id or 0)
        elif isinstance(event, events.DataReceived):
            self._session.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            if event.data:
                self._idle_frames = 0
        if (stream := self._open.get(getattr(event, "stream_id", 0))) is None:
            return
        if isinstance(event, events.DataReceived):
            stream.got_body(event.data)
        elif isinstance(event, events.ResponseReceived):
            self._on_head(stream)
        elif isinstance(event, events.StreamEnded):
            self._release(event.stream_id).ended()
        elif isinstance(event, events.StreamReset):
            self._on_reset(self._release(event.stream_id), event.error_code)

    def _on_head(self, stream: Stream) -> None:
        self._has_answered, self._idle_frames = True, 0
        try:
            status, headers = self._decoder.head()
        except DownloadFailedError as error:
            stream.transfer.fail(error)
        else:
            stream.got_head(status, headers, self._peer)

    def _on_reset(self, stream: Stream, code: int) -> None:
        cause = f"The server reset the stream ({error_name(code)})"
        if stream.has_head or code not in (ErrorCodes.REFUSED_STREAM, ErrorCodes.HTTP_1_1_REQUIRED):
            stream.broke(cause)
            return
        if code == ErrorCodes.HTTP_1_1_REQUIRED:
            self._pool.give_up_on(self.route)
        self._pool.resend(self.route, stream, refusal=cause)

    def _on_goaway(self, frame: GoAway) -> None:
        """The streams up to the one named go on. The server has not acted on the others (RFC 9113 8.7)."""
        self._last_words = f"The server ended the connection ({error_name(frame.error_code)}) without a reply"
        if frame.error_code == ErrorCodes.HTTP_1_1_REQUIRED:
            self._pool.give_up_on(self.route)
        untouched = [at for at, stream in self._open.items() if at > frame.last_stream_id and not stream.has_head]
        streams = [self._take(stream_id) for stream_id in untouched]
        self._retire(streams, refusal=None if self._has_answered or self._open else self._last_words)
        if frame.error_code != ErrorCodes.NO_ERROR:
            self.drop()

    # Closing

    def _retire(self, returned: Sequence[Stream] = (), refusal: str | None = None) -> None:
        """Take no more requests, and pass those that wait, after the `returned` ones, to another connection."""
        self._retired = True
        self._pool.withdraw(self)
        streams, self._waiting = [*returned, *self._waiting], {}
        for stream in streams:
            self._pool.resend(self.route, stream, refusal)

    def _take_all(self) -> list[Stream]:
        streams = [*self._open.values(), *self._waiting]
        self._open, self._waiting, self._unsent = {}, {}, {}
        for stream in streams:
            stream.transfer.abort = None
        return streams

    def _fail_all(self, error: Exception) -> None:
        streams = self._take_all()
        self.drop()
        for stream in streams:
            stream.transfer.fail(copy.copy(error))  # each gathers a traceback of its own

    def drop(self) -> None:
        self._retire()
        if self.transport is None:
            self._dial.cancel()
            self._forget()
        else:
            self.transport.abortConnection()

    def shut_down(self) -> None:
        self._fail_all(DownloadCancelledError("The download handler was closed"))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        # One that never answered would fail again. One that did may only have been closed as idle.
        if self._has_answered:
            self._retire()
        streams = self._take_all()
        self._forget()
        cause = f"{self._last_words}: {reason.value}"
        for stream in streams:
            if self._has_answered and not stream.has_head and stream.transfer.can_be_sent_again():
                self._pool.resend(self.route, stream, refusal=cause)
            else:
                stream.broke(cause)

    def _forget(self) -> None:
        self._retired = True
        self._pool.withdraw(self)
        self._pool.connections.discard(self)
        self.closed.set()
