"""Text from plugins and users in Markdown."""

import re


def code_block(text: str, language: str) -> str:
    """In fences that the text cannot close, so that none of it is markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
