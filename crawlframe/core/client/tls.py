"""TLS for the client, as the settings describe it."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from typing import Any

from OpenSSL import SSL
from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from twisted.internet.ssl import Certificate
from zope.interface import implementer

from crawlframe.exceptions import DownloadFailedError
from crawlframe.settings import BaseSettings

logger = logging.getLogger(__name__)

_VERSIONS = {
    "TLSv1.0": SSL.TLS1_VERSION,
    "TLSv1.1": SSL.TLS1_1_VERSION,
    "TLSv1.2": SSL.TLS1_2_VERSION,
    "TLSv1.3": SSL.TLS1_3_VERSION,
}
# Servers without RFC 5746 renegotiation are still common, and OpenSSL 3 refuses them by default.
_OP_LEGACY_SERVER_CONNECT = 0x4


def is_ip_address(host: str) -> bool:
    return isIPAddress(host) or isIPv6Address(host)


class TlsPolicy:
    def __init__(self, settings: BaseSettings) -> None:
        self._verifies = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        self._verbose = settings.getbool("DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING")
        self._context = context = SSL.Context(SSL.TLS_CLIENT_METHOD)
        context.set_options(SSL.OP_NO_COMPRESSION | _OP_LEGACY_SERVER_CONNECT)
        if lowest := _version(settings, "DOWNLOAD_TLS_MIN_VERSION"):
            context.set_min_proto_version(lowest)
        if highest := _version(settings, "DOWNLOAD_TLS_MAX_VERSION"):
            context.set_max_proto_version(highest)
        if ciphers := settings["DOWNLOADER_CLIENT_TLS_CIPHERS"]:
            try:
                context.set_cipher_list(ciphers.encode())
            except SSL.Error:
                raise ValueError(
                    f"DOWNLOADER_CLIENT_TLS_CIPHERS names no cipher that OpenSSL has: {ciphers!r}"
                ) from None
        if self._verifies:
            context.set_verify(SSL.VERIFY_PEER)
            context.set_default_verify_paths()
        if path := os.environ.get("SSLKEYLOGFILE"):
            context.set_keylog_callback(lambda _, line: _log_key(path, line))

    def creator_for(self, host: str, protocols: Sequence[bytes] = ()) -> _Creator:
        """`protocols` are offered by ALPN."""
        return _Creator(self._context, host, protocols)

    def accept(self, connection: SSL.Connection, host: str) -> Certificate | None:
        """After the handshake: check that the certificate is for this host, if so configured, and give it."""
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
