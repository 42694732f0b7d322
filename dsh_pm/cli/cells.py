"""rich's table of character widths. Only text that is not ASCII needs it, so this module is imported lazily."""

from rich.cells import cell_len

__all__ = ["cell_len"]
