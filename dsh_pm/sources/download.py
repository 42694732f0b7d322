"""Downloads, through the proxies and with the certificates that the environment or the system names."""

from __future__ import annotations

import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from dsh_pm import __version__
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.sources.spec import masked
from dsh_pm.system import process

_RETRY = Retry(
    total=2,
    read=1,
    other=0,
    backoff_factor=0.2,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
)
_CERTIFICATE_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

DOWNLOAD_TOO_LARGE = general.TOO_LARGE.variant(
    "{address} is larger than the limit of {limit} MiB", "Check the address."
)
DOWNLOAD_FAILED = general.NETWORK.variant(
    "could not download {address}: {cause}", "Check the address and the network. To use a proxy, set {variable}."
)
PROXY_FAILED = general.NETWORK.variant(
    "could not download {address} through the proxy {proxy}: {cause}",
    "Check the address, and the proxy in {variable} or your system settings. To skip the proxy, set NO_PROXY.",
)
UNTRUSTED = general.NETWORK.variant(
    "could not download {address} securely: {cause}",
    "If your network has its own certificate authority, set SSL_CERT_FILE to the file with its certificate.",
)


class _Adapter(HTTPAdapter):
    """Takes certificates and proxies from the caller's environment, where requests would read os.environ."""

    def __init__(self, url: str, timeout: float) -> None:
        # A busy server is given the time that its Retry-After asks for, but no more than an answer may take.
        super().__init__(max_retries=_RETRY.new(retry_after_max=int(timeout)))
        self.env = process.environment()
        self.url = url
        """The last address that was asked for, which differs after a redirect."""
        self.proxies: dict[str, str] = {}
        self.tls = ssl.create_default_context()
        if self.env.get("SSL_CERT_DIR"):
            self.tls.load_verify_locations(capath=self.env["SSL_CERT_DIR"])
        for file in filter(None, map(self.env.get, _CERTIFICATE_FILES)):
            # OpenSSL and Node also skip a file that cannot be read. It matters only if the server is not trusted.
            with suppress(OSError):
                self.tls.load_verify_locations(file)

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        """Add to the system's certificates. `verify=` takes one file, which replaces all others."""
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, "ssl_context": self.tls}

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        """Choose the proxy for each redirect, since requests does not apply NO_PROXY to `proxies=`."""
        self.url = request.url or ""
        self.proxies = options["proxies"] = _proxies(self.env, self.url)
        return super().send(request, *args, **options)


def download(url: str, into: BinaryIO, limit: int, timeout: float = 60) -> None:
    """Write the body at an address into a file. Refuse one of more than `limit` bytes."""
    adapter = _Adapter(url, timeout)
    too_large = DOWNLOAD_TOO_LARGE.refusal(address=masked(url), limit=limit >> 20)
    with requests.Session() as session:
        session.trust_env = False
        session.headers["User-Agent"] = f"dshpm/{__version__}"
        session.mount("https://", adapter)
        session.mount("http://", adapter)
        try:
            # The time to connect is shared among the three attempts.
            with session.get(url, stream=True, timeout=(timeout / 3, timeout)) as response:
                if not response.ok:
                    raise requests.HTTPError(f"{response.status_code} {response.reason}")
                if (response.raw.length_remaining or 0) > limit:
                    raise too_large
                for chunk in response.iter_content(1 << 20):
                    into.write(chunk)
                    if into.tell() > limit:
                        raise too_large
        except (requests.RequestException, ValueError) as error:
            raise _explain(adapter, error) from None


def _proxies(env: Mapping[str, str], url: str) -> dict[str, str]:
    """Return the proxy for one address, as requests takes it. requests can read variables only from os.environ."""
    settings = {}
    for name in sorted(env):  # As in curl, a name in lower case wins.
        if name.lower().endswith("_proxy"):
            settings[name.lower().removesuffix("_proxy")] = env[name]
    parts = urlsplit(url)
    if any(settings.values()):
        host = parts.netloc.rpartition("@")[2]
        if urllib.request.proxy_bypass_environment(host, settings):  # type: ignore[attr-defined]
            return {}
    elif not urllib.request.getproxies_environment():
        # With no variable in os.environ either, requests gives the settings of Windows or macOS.
        settings = requests.utils.get_environ_proxies(url)
    proxy = settings.get(parts.scheme)
    return {parts.scheme: proxy} if proxy else {}


def _explain(adapter: _Adapter, error: Exception) -> Refusal:
    address = masked(adapter.url)
    root = _root_cause(error)
    cause = masked(str(getattr(root, "strerror", None) or root))
    variable = "HTTP_PROXY" if adapter.url.startswith("http:") else "HTTPS_PROXY"
    if isinstance(error, requests.exceptions.SSLError):
        return UNTRUSTED.refusal(address=address, cause=cause)
    if adapter.proxies:
        (proxy,) = adapter.proxies.values()
        return PROXY_FAILED.refusal(address=address, proxy=masked(proxy), cause=cause, variable=variable)
    return DOWNLOAD_FAILED.refusal(address=address, cause=cause, variable=variable)


def _root_cause(error: BaseException) -> BaseException:
    earlier = error.__cause__ if error.__suppress_context__ else error.__context__
    return _root_cause(earlier) if earlier else error
