"""TLS for the client, as the settings describe it. OpenSSL is slow to import, so that waits until it is needed."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from zope.interface import implementer

from crawlframe.exceptions import DownloadFailedError
from crawlframe.settings import BaseSettings

if TYPE_CHECKING:
    from OpenSSL import SSL
    from twisted.internet.ssl import Certificate

logger = logging.getLogger(__name__)

# As on the wire, which is how OpenSSL numbers them too.
_VERSIONS = {"TLSv1.0": 0x0301, "TLSv1.1": 0x0302, "TLSv1.2": 0x0303, "TLSv1.3": 0x0304}
# Servers without RFC 5746 renegotiation are still common, and OpenSSL 3 refuses them by default.
_OP_LEGACY_SERVER_CONNECT = 0x4


def is_ip_address(host: str) -> bool:
    return isIPAddress(host) or isIPv6Address(host)


class TlsPolicy:
    def __init__(self, settings: BaseSettings) -> None:
        self._verifies = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        self._verbose = settings.getbool("DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING")
        self._lowest = _version(settings, "DOWNLOAD_TLS_MIN_VERSION")
        self._highest = _version(settings, "DOWNLOAD_TLS_MAX_VERSION")
        self._ciphers = settings["DOWNLOADER_CLIENT_TLS_CIPHERS"]
        # A choice that OpenSSL refuses is to stop the crawl at its start.
        has_choices = self._lowest or self._highest or self._ciphers != "DEFAULT"
        self._context = self._make_context() if has_choices else None

    def _make_context(self) -> SSL.Context:
        from OpenSSL import SSL

        context = SSL.Context(SSL.TLS_CLIENT_METHOD)
        context.set_options(SSL.OP_NO_COMPRESSION | _OP_LEGACY_SERVER_CONNECT)
        if self._lowest:
            context.set_min_proto_version(self._lowest)
        if self._highest:
            context.set_max_proto_version(self._highest)
        if self._ciphers:
            try:
                context.set_cipher_list(self._ciphers.encode())
            except SSL.Error:
                raise ValueError(
                    f"DOWNLOADER_CLIENT_TLS_CIPHERS names no cipher that OpenSSL has: {self._ciphers!r}"
                ) from None
        if self._verifies:
            context.set_verify(SSL.VERIFY_PEER)
            context.set_default_verify_paths()
        if path := os.environ.get("SSLKEYLOGFILE"):
            context.set_keylog_callback(lambda _, line: _log_key(path, line))
        return context

    def creator_for(self, host: str, protocols: Sequence[bytes] = ()) -> _Creator:
        """`protocols` are offered by ALPN."""
        if self._context is None:
            self._context = self._make_context()
        return _Creator(self._context, host, protocols)

    def accept(self, connection: SSL.Connection, host: str) -> Certificate | None:
        """After the handshake: check that the certificate is for this host, if so configured, and give it."""
        from twisted.internet.ssl import Certificate

        if self._verifies:
            from service_identity import CertificateError, VerificationError, pyopenssl

            try:
                verify = pyopenssl.verify_ip_address if is_ip_address(host) else pyopenssl.verify_hostname
                verify(connection, host.rstrip("."))
            except (CertificateError, VerificationError, ValueError):
                raise DownloadFailedError(f"The server's certificate is not valid for {host}") from None
        if self._verbose:
            protocol, cipher = connection.get_protocol_version_name(), connection.get_cipher_name()
            logger.debug("SSL connection to %s using protocol %s, cipher %s", host, protocol, cipher)
        certificate = connection.get_peer_certificate()
        return None if certificate is None else Certificate(certificate)  # type: ignore[no-untyped-call]


@implementer(IOpenSSLClientConnectionCreator)
class _Creator:
    def __init__(self, context: SSL.Context, host: str, protocols: Sequence[bytes]) -> None:
        self._context = context
        self._host = host
        self._protocols = protocols

    def clientConnectionForTLS(self, tlsProtocol: Any) -> SSL.Connection:
        from OpenSSL import SSL

        connection = SSL.Connection(self._context)
        if not is_ip_address(self._host):  # RFC 6066 3
            connection.set_tlsext_host_name(self._host.rstrip(".").encode())
        if self._protocols:
            connection.set_alpn_protos(list(self._protocols))
        connection.set_connect_state()
        return connection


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
