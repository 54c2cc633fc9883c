"""Syntax colours. Text is cut into tokens in the background, and only the lines in sight are coloured."""

import re
from pathlib import PurePath

from PySide6.QtGui import QColor, QSyntaxHighlighter, QTextBlock, QTextDocument

from tracestudio.progress import Progress

Span = tuple[int, int, str]  # start, length and kind
Lexed = list[tuple[str, list[Span]]]  # each line's text and spans

# On a light and on a dark background.
_COLORS = {
    "comment": ("#6a737d", "#838d9b"),
    "keyword": ("#8f2fb5", "#cf9bf2"),
    "type": ("#0a62b8", "#6db6f7"),
    "literal": ("#a35200", "#f0b066"),
    "string": ("#08734f", "#6fd3ac"),
    "name": ("#08707d", "#62cfd9"),
}
_PTX = re.compile(
    r"(?P<comment>//.*|/\*.*?\*/)|(?P<string>\"[^\"]*\")|(?P<name>\$[\w$]+|%(?:n?tid|n?ctaid|laneid)[\w.]*)"
    r"|(?P<keyword>(?<![\w.%$])[a-z][a-z0-9]*(?=\.[a-z])|\b(?:bra|ret|exit|call|trap)\b)"
    r"|(?P<type>\.[a-zA-Z][\w:]*)|(?P<literal>(?<![\w%])\d[\w.]*)"
)


def _ptx_spans(line: str) -> list[Span]:
    return [(found.start(), len(found[0]), found.lastgroup or "") for found in _PTX.finditer(line)]


def lex(text: str, file: str, progress: Progress) -> Lexed:
    from pygments.lexers import CudaLexer, PythonLexer
    from pygments.token import Comment, Keyword, Name, Number, String

    kinds = {
        Comment.Preproc: "keyword",
        Comment.PreprocFile: "string",
        Comment: "comment",
        Keyword.Type: "type",
        Keyword: "keyword",
        Number: "literal",
        String: "string",
        Name.Builtin: "name",
        Name.Function: "name",
        Name.Decorator: "name",
    }
    lines: Lexed = [(line, []) for line in text.split("\n")]
    row = start = 0
    lexer = PythonLexer() if PurePath(file).suffix.lower() == ".py" else CudaLexer()
    for _, token, value in lexer.get_tokens_unprocessed(text + "\n"):
        kind = next((kinds[each] for each in reversed(token.split()) if each in kinds), "")
        for index, piece in enumerate(value.split("\n")):
            if index:
                progress("Colouring", None)
                row, start = row + 1, 0
            length = len(piece.encode("utf-16-le", "replace")) // 2  # as Qt counts
            if kind and length:
                lines[row][1].append((start, length, kind))
            start += length
    return lines


class Highlighter(QSyntaxHighlighter):
    """Colours PTX by itself, a line at a time, and other languages from `lexed`."""

    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        self.dark = self.is_ptx = False
        self.lexed: Lexed = []
        self.coloured: set[int] = set()

    def colour(self, block: QTextBlock) -> None:
        if block.blockNumber() not in self.coloured:
            self.coloured.add(block.blockNumber())
            self.rehighlightBlock(block)

    def highlightBlock(self, text: str) -> None:
        if not self.coloured or (row := self.currentBlock().blockNumber()) not in self.coloured:
            return
        if self.is_ptx:
            spans = _ptx_spans(text[:2000])
        else:
            # While the user types, the nearest older line stands in, so that the colours do not flicker.
            near = self.lexed[max(row - 1, 0) : row + 2]
            same_row = self.lexed[row][1] if row < len(self.lexed) else []
            spans = next((spans for line, spans in near if line == text), same_row)
        for start, length, kind in spans:
            self.setFormat(start, length, QColor(_COLORS[kind][self.dark]))
