"""Columns of plain text as a table in Markdown or LaTeX."""

import re
from collections.abc import Sequence

type Column = list[str]
"""A heading, and then a cell for each row."""

_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_WORDS |= {"|": "bar", "<": "less", ">": "greater"}
_LATEX = str.maketrans(
    {symbol: rf"\text{word}{{}}" for symbol, word in _WORDS.items()}
    | {symbol: rf"\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}  # after `\\`, these would be its arguments
    | {"±": r"$\pm$", "†": r"\dag{}", "‡": r"\ddag{}"}
)


def markdown(columns: Sequence[Column], notes: Sequence[str]) -> str:
    """A Markdown table, with each note as a paragraph below it."""
    head, *body = (" | ".join(map(_for_markdown, row)) for row in zip(*columns, strict=True))
    lines = (f"| {line} |" for line in (head, " | ".join(["---"] * len(columns)), *body))
    return "\n\n".join(["\n".join(lines), *map(_for_markdown, notes)])


def tabular(columns: Sequence[Column], notes: Sequence[str]) -> str:
    """A LaTeX tabular. The notes come before it as comments, for use in a caption."""
    head, *body = (" & ".join(map(_for_latex, row)) + r" \\" for row in zip(*columns, strict=True))
    begin = rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}"
    lines = begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"
    return "\n".join([*(f"% {_for_latex(note)}" for note in notes), *lines])


def _for_markdown(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]$&~]", r"\\\g<0>", " ".join(text.split()))


def _for_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
