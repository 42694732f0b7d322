"""rich's spinner. It loads slowly, so this module is imported lazily."""

from rich.console import Console
from rich.status import Status
from rich.text import Text


def start(text: str) -> Status:
    status = Console(stderr=True).status(Text(text), spinner="line")
    status.start()
    return status
