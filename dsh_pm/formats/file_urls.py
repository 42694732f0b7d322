"""`file:` addresses. urllib.request is slow to load, so this is a module of its own."""

from urllib.parse import urlsplit
from urllib.request import url2pathname


def to_path(url: str) -> str:
    return url2pathname(urlsplit(url).path)
