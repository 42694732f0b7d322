"""Downloads, through the proxies and with the certificates that the environment or the system names."""

from __future__ import annotations

import ssl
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
    """Left alone, requests would read os.environ, and would not trust the system's own certificates."""

    def __init__(self, env: Mapping[str, str], url: str, timeout: float) -> None:
        # A busy server is given the time that its Retry-After asks for, but no more than an answer may take.
        super().__init__(max_retries=_RETRY.new(retry_after_max=int(timeout)))
        self.env = env
        self.url = url
        """The last one that was asked for, which differs after a redirect."""
        self.proxy: str | None = None
        self.tls = _tls(env)

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        self.url = request.url or ""
        self.proxy = _proxy(self.env, self.url)
        options["proxies"] = {"all": self.proxy} if self.proxy else {}
        return super().send(request, *args, **options)

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, "ssl_context": self.tls}


def download(url: str, into: BinaryIO, limit: int, timeout: float = 60) -> None:
    adapter = _Adapter(process.environment(), url, timeout)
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
                if not _save(response, into, limit):
                    raise DOWNLOAD_TOO_LARGE.refusal(address=masked(url), limit=limit >> 20)
        except (requests.RequestException, ValueError) as error:
            raise _failure(adapter, error) from None


def _save(response: requests.Response, into: BinaryIO, limit: int) -> bool:
    """False if the body is larger than the limit."""
    if (response.raw.length_remaining or 0) > limit:
        return False
    for chunk in response.iter_content(1 << 20):
        into.write(chunk)
        if into.tell() > limit:
            return False
    return True


def _tls(env: Mapping[str, str]) -> ssl.SSLContext:
    tls = ssl.create_default_context()
    if folder := env.get("SSL_CERT_DIR"):
        tls.load_verify_locations(capath=folder)
    for variable in filter(env.get, _CERTIFICATE_FILES):
        # OpenSSL and Node also skip a file that cannot be read. It matters only if the server is then not trusted.
        with suppress(OSError):
            tls.load_verify_locations(env[variable])
    return tls


def _proxy(env: Mapping[str, str], url: str) -> str | None:
    import urllib.request

    # As in curl, a name in lower case wins.
    named = {name.lower().removesuffix("_proxy"): env[name] for name in sorted(env) if name.lower().endswith("_proxy")}
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    library = vars(urllib.request)  # Its functions for these settings have no type stubs, and differ by system.
    if any(named.values()):
        return None if library["proxy_bypass_environment"](host, named) else named.get(parts.scheme)
    for system in ("registry", "macosx_sysconf"):
        if f"getproxies_{system}" in library and not library[f"proxy_bypass_{system}"](host):
            proxies: dict[str, str] = library[f"getproxies_{system}"]()
            return proxies.get(parts.scheme)
    return None


def _failure(adapter: _Adapter, error: Exception) -> Refusal:
    root: BaseException = error
    while deeper := root.__cause__ or (None if root.__suppress_context__ else root.__context__):
        root = deeper
    address, cause = masked(adapter.url), masked(str(getattr(root, "strerror", None) or root))
    variable = "HTTP_PROXY" if adapter.url.startswith("http:") else "HTTPS_PROXY"
    if isinstance(error, requests.exceptions.SSLError):
        return UNTRUSTED.refusal(address=address, cause=cause)
    if adapter.proxy:
        return PROXY_FAILED.refusal(address=address, proxy=masked(adapter.proxy), cause=cause, variable=variable)
    return DOWNLOAD_FAILED.refusal(address=address, cause=cause, variable=variable)
