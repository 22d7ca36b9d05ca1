"""What every client and browser shares on certificates: the CAs to trust, the exempt hosts, and the error."""

from __future__ import annotations

import enum
import os
import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from crawlframe.exceptions import CertificateError
from crawlframe.redaction import redact
from crawlframe.settings import BaseSettings
from crawlframe.settings.convert import to_dict_or_list

_HOST_NAME = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)
_PEM_BLOCK = re.compile(rb"-----BEGIN CERTIFICATE-----([\sA-Za-z0-9+/=]+)-----END CERTIFICATE-----")
# Two nested sequences, as opposed to a key.
_DER_START = re.compile(rb"\x30(?:\x82..|\x81.)\x30[\x81\x82]", re.DOTALL)


class Problem(enum.Enum):
    """What is wrong with a certificate, as the end of a sentence."""

    EXPIRED = "has expired"
    NOT_YET_VALID = "is not valid yet"
    SELF_SIGNED = "is self-signed"
    UNKNOWN_CA = "is from an unknown CA, or its chain is incomplete"
    OTHER_HOST = "is for another host"
    REVOKED = "is revoked"
    WEAK = "has a key or a signature that is too weak"
    INVALID = "is not valid"
    # Chromium tells no more than these.
    OUT_OF_DATE = "has expired, or is not valid yet"
    UNTRUSTED = "is self-signed or from an unknown CA"


# By their X509_V_ERR_* numbers, which OpenSSL and curl's BoringSSL have in common.
X509_PROBLEMS = {
    9: Problem.NOT_YET_VALID,
    10: Problem.EXPIRED,
    18: Problem.SELF_SIGNED,
    23: Problem.REVOKED,
    **dict.fromkeys((2, 19, 20, 21), Problem.UNKNOWN_CA),
}


def certificate_error(host: str, problem: Problem, *, of_proxy: bool = False) -> CertificateError:
    """Return the error for a bad certificate. It is short, since the summary cuts a long one."""
    error = CertificateError(
        f"The certificate of {'the proxy ' if of_proxy else ''}{host} {problem.value}. "
        "Trust a CA with $SSL_CERT_FILE or $SSL_CERT_DIR, exempt the host in DOWNLOAD_UNVERIFIED_HOSTS, "
        "or set DOWNLOAD_VERIFY_CERTIFICATES = False"
    )
    error.of_proxy = of_proxy
    return error


class Verification:
    """Which hosts must show a valid certificate."""

    def __init__(self, settings: BaseSettings) -> None:
        self.is_on = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        given = settings["DOWNLOAD_UNVERIFIED_HOSTS"] or []
        entries = to_dict_or_list(given) if isinstance(given, str) else given
        self.exempt_hosts = frozenset(map(_exempt_host, filter(None, entries)))

    def applies_to(self, host: str) -> bool:
        return self.is_on and not (self.exempt_hosts and canonical_host(host) in self.exempt_hosts)


def canonical_host(host: str) -> str:
    """Return a host as a certificate spells it: an address in its short form, a name in lower-case ASCII."""
    with suppress(ValueError):
        return str(ip_address(host.removeprefix("[").removesuffix("]").partition("%")[0]))
    if not host.isascii():
        import idna

        with suppress(UnicodeError):
            host = idna.encode(host, uts46=True).decode()
    return host.lower().removesuffix(".")


def _exempt_host(entry: object) -> str:
    host = canonical_host(entry.strip()) if isinstance(entry, str) else ""
    with suppress(ValueError):
        return host if _HOST_NAME.fullmatch(host) else str(ip_address(host))
    raise ValueError(
        f"DOWNLOAD_UNVERIFIED_HOSTS has {redact(repr(entry))}, which is not a host. "
        "List names or addresses such as 'intranet.example', with no scheme, port or wildcard"
    )


def names_cover(names: Iterable[str], host: str) -> bool:
    """Return whether one of a certificate's DNS names is a host's. A wildcard stands for one label (RFC 9525 6.3)."""
    parent = host.partition(".")[2]
    spellings = (host, f"*.{parent}") if "." in parent else (host,)
    return any(name.lower() in spellings for name in names)


class Roots(NamedTuple):
    """The certificates of the trusted CAs, in DER. `file` is a PEM file of just these, if there is one."""

    certificates: tuple[bytes, ...]
    file: str | None


def trusted_roots() -> Roots:
    """Return the system's CAs. As in OpenSSL, SSL_CERT_FILE replaces its file of them, and SSL_CERT_DIR its folder."""
    return _read_roots(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=1)
def _read_roots(given_file: str | None, given_folders: str | None) -> Roots:
    import ssl

    system = ssl.get_default_verify_paths()
    file = os.path.expanduser(given_file or system.openssl_cafile)
    if not given_file and not os.path.isfile(file):  # as on Windows, or with python.org's build for macOS
        import certifi

        file = certifi.where()
    in_file = _certificates_in(Path(file))
    if not in_file:
        raise CertificateError(f"Cannot read a certificate from {file}. Set SSL_CERT_FILE to a PEM file of CAs")
    others = [] if given_folders else sorted(Path(system.openssl_capath).glob("*.[0-9]"))
    for folder in filter(None, (given_folders or "").split(os.pathsep)):
        try:
            others += sorted(Path(os.path.expanduser(folder)).iterdir())
        except OSError as error:
            raise CertificateError(f"Cannot read the folder {folder} of SSL_CERT_DIR: {error.strerror}") from None
    certificates = tuple(dict.fromkeys([*in_file, *(each for path in others for each in _certificates_in(path))]))
    is_whole = len(certificates) == len(set(in_file)) and Path(file).read_bytes().startswith((b"-----BEGIN", b"#"))
    return Roots(certificates, file if is_whole else None)


def _certificates_in(path: Path) -> list[bytes]:
    """Return the certificates in a PEM or DER file. Anything else has none."""
    try:
        data = path.read_bytes() if path.is_file() else b""
        found = list(map(b64decode, _PEM_BLOCK.findall(data))) or [data]
    except (OSError, ValueError):
        return []
    return list(filter(_DER_START.match, found))
