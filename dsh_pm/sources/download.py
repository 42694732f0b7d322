"""Downloads, through the proxies that the environment or the system names."""

from __future__ import annotations

import base64
import errno
import http.client
import urllib.parse
import urllib.request
from typing import BinaryIO

from dsh_pm import __version__
from dsh_pm.findings import refuse


def download(url: str, into: BinaryIO, limit: int, timeout: float = 60) -> None:
    try:
        parts = urllib.parse.urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        address = urllib.parse.quote(parts._replace(netloc=host).geturl(), safe="%/:=&?~+!$,;'@()*[]")
        request = urllib.request.Request(address, headers={"User-Agent": f"dshpm/{__version__}"})
        if login:
            token = base64.b64encode(urllib.parse.unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        with urllib.request.urlopen(request, timeout=timeout) as response:
            size = response.length or 0
            while size <= limit and (chunk := response.read(1 << 20)):
                into.write(chunk)
                size = max(size, into.tell())
            if size > limit:
                raise refuse("too-large", f"{url} is larger than the limit of {limit >> 20} MiB", "Check the address.")
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)
    except (OSError, ValueError, http.client.HTTPException) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        cause = getattr(error, "reason", error)
        hint = "Check the address, the network and HTTPS_PROXY."
        raise refuse("network", f"could not download {url}: {cause}", hint) from None
