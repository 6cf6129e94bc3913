"""Text that remembers where in the study file it was written."""

from riskset.errors import Location


class Text(str):
    """A YAML scalar. `lines` holds each line of it as written, quotes and all."""

    lines: tuple[Location, ...] = ()

    def locate(self, start: int, end: int) -> Location | None:
        """Where `self[start:end]` stands. Quoting and folding shift positions, so count occurrences instead."""
        snippet = self[start:end].strip().partition("\n")[0]
        skip = self.count(snippet, 0, start)
        for line in self.lines if snippet else ():
            pieces = line.source[line.column - 1 : line.column - 1 + line.length].split(snippet, skip + 1)
            if len(pieces) > skip + 1:
                at = line.column + len(snippet.join(pieces[:-1]))
                return Location(line.file, line.line, at, len(snippet), line.source)
            skip -= len(pieces) - 1
        return next(iter(self.lines), None)


def locate(text: str, start: int = 0, end: int | None = None) -> Location | None:
    """Where a piece of text stands in the study file, if it came from one."""
    return text.locate(start, len(text) if end is None else end) if isinstance(text, Text) else None
