"""TLS for the client, as the settings describe it."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from cryptography import x509
from OpenSSL import SSL, crypto
from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from twisted.internet.ssl import Certificate
from zope.interface import implementer

from crawlframe.core.client.trust import (
    X509_PROBLEMS,
    Problem,
    Roots,
    Verification,
    canonical_host,
    names_cover,
    trusted_roots,
)
from crawlframe.settings import BaseSettings

logger = logging.getLogger(__name__)

# As on the wire, which is how OpenSSL numbers them too.
_VERSIONS = {"TLSv1.0": 0x0301, "TLSv1.1": 0x0302, "TLSv1.2": 0x0303, "TLSv1.3": 0x0304}
# Servers without RFC 5746 renegotiation are still common, and OpenSSL 3 refuses them by default.
_OP_LEGACY_SERVER_CONNECT = 0x4
_PROBLEMS = X509_PROBLEMS | dict.fromkeys((66, 67, 68), Problem.WEAK)


def is_ip_address(host: str) -> bool:
    return isIPAddress(host) or isIPv6Address(host)


class _Choices(NamedTuple):
    lowest: int | None
    highest: int | None
    ciphers: str | None
    key_log: str | None


class TlsPolicy:
    """A crawl's TLS settings. It sets up the handshake of each connection."""

    def __init__(self, settings: BaseSettings) -> None:
        self.verification = Verification(settings)
        self._verbose = settings.getbool("DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING")
        lowest, highest = (_version(settings, f"DOWNLOAD_TLS_{end}_VERSION") for end in ("MIN", "MAX"))
        ciphers = settings["DOWNLOADER_CLIENT_TLS_CIPHERS"]
        self._choices = _Choices(lowest, highest, ciphers, os.environ.get("SSLKEYLOGFILE"))
        if lowest or highest or ciphers != "DEFAULT":  # a choice that OpenSSL refuses is to stop the crawl at its start
            _context(self._choices, None)

    def handshake_with(self, host: str, protocols: Sequence[bytes] = ()) -> TlsHandshake:
        """Return a new handshake with a host, which offers `protocols` by ALPN."""
        roots = trusted_roots() if self.verification.applies_to(host) else None
        return TlsHandshake(_context(self._choices, roots), canonical_host(host), protocols, self._verbose)


@lru_cache(maxsize=8)
def _context(choices: _Choices, roots: Roots | None) -> SSL.Context:
    """Return a context that all handlers and sessions share. Without `roots`, it accepts any certificate."""
    lowest, highest, ciphers, key_log = choices
    context = SSL.Context(SSL.TLS_CLIENT_METHOD)
    context.set_options(SSL.OP_NO_COMPRESSION | _OP_LEGACY_SERVER_CONNECT)
    if lowest:
        context.set_min_proto_version(lowest)
    if highest:
        context.set_max_proto_version(highest)
    if (lowest or highest or _VERSIONS["TLSv1.2"]) < _VERSIONS["TLSv1.2"] and "@SECLEVEL" not in (ciphers or ""):
        ciphers = f"{ciphers or 'DEFAULT'}:@SECLEVEL=0"  # OpenSSL 3 speaks the old versions at no other level
    if ciphers:
        try:
            context.set_cipher_list(ciphers.encode())
        except SSL.Error:
            message = f"DOWNLOADER_CLIENT_TLS_CIPHERS names no cipher that OpenSSL has: {choices.ciphers!r}"
            raise ValueError(message) from None
    if roots is not None:
        context.set_verify(SSL.VERIFY_PEER, _note_problem)
        store: Any = context.get_cert_store()
        store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)  # as in curl and Chromium, a trusted CA need not be a root
        for der in roots.certificates:
            with suppress(crypto.Error):
                store.add_cert(crypto.load_certificate(crypto.FILETYPE_ASN1, der))
    if key_log:
        context.set_keylog_callback(lambda _, line: _log_key(key_log, line))
    return context


def _note_problem(connection: Any, certificate: object, code: int, depth: int, is_fine: int) -> bool:
    if not is_fine:
        connection.problem = _PROBLEMS.get(code, Problem.INVALID)
    return bool(is_fine)


@implementer(IOpenSSLClientConnectionCreator)
class TlsHandshake:
    """The TLS side of one connection."""

    def __init__(self, context: SSL.Context, host: str, protocols: Sequence[bytes], is_verbose: bool) -> None:
        self._host, self._is_verbose = host, is_verbose
        self._connection = connection = SSL.Connection(context)
        if not is_ip_address(host):  # RFC 6066 3
            connection.set_tlsext_host_name(host.encode())
        if protocols:
            connection.set_alpn_protos(list(protocols))
        connection.set_connect_state()

    def clientConnectionForTLS(self, tlsProtocol: Any) -> SSL.Connection:
        return self._connection

    def chain_problem(self) -> Problem | None:
        """Return what was wrong with the certificate, if that is why the handshake failed."""
        return getattr(self._connection, "problem", None)

    def is_with_the_host(self) -> bool:
        """Return whether the certificate names the host, or need not. Ask after the handshake."""
        if not self._connection.get_context().get_verify_mode():
            return True
        try:
            certificate: Any = self._connection.get_peer_certificate()
            names = certificate.to_cryptography().extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except Exception:  # there is no certificate, it has no names, or they are malformed
            return False
        if is_ip_address(self._host):
            return self._host in map(str, names.get_values_for_type(x509.IPAddress))
        return names_cover(names.get_values_for_type(x509.DNSName), self._host)

    def finish(self) -> Certificate | None:
        """Return the peer's certificate."""
        connection = self._connection
        if self._is_verbose:
            protocol, cipher = connection.get_protocol_version_name(), connection.get_cipher_name()
            logger.debug("SSL connection to %s using protocol %s, cipher %s", self._host, protocol, cipher)
        certificate = connection.get_peer_certificate()
        return None if certificate is None else Certificate(certificate)  # type: ignore[no-untyped-call]

    def was_closed_by_peer(self) -> bool:
        """Return whether the peer has sent its closing alert."""
        return bool(self._connection.get_shutdown() & SSL.RECEIVED_SHUTDOWN)


def _version(settings: BaseSettings, name: str) -> int | None:
    if settings[name] and settings[name] not in _VERSIONS:
        raise ValueError(f"{name} must be one of {', '.join(_VERSIONS)}, not {settings[name]!r}")
    return _VERSIONS.get(settings[name])


def _log_key(path: str, line: bytes) -> None:
    try:
        with open(path, "ab") as file:
            file.write(line + b"\n")
    except OSError as error:
        logger.warning("Cannot write TLS session keys to SSLKEYLOGFILE: %s", error)
