"""Text that remembers where in the study file it was written."""

from riskset.errors import Location


class Text(str):
    """A YAML scalar. `lines` holds each line of it as written, quotes and all."""

    lines: tuple[Location, ...] = ()

    def locate(self, start: int, end: int) -> Location | None:
        """Where `self[start:end]` stands. Quoting and folding shift positions, so count occurrences instead."""
        snippet = self[start:end].strip().partition("\n")[0]
        skip = sum(self.startswith(snippet, at) for at in range(start))
        for line in self.lines if snippet else ():
            for at in range(line.column - 1, line.column - 1 + line.length):
                if line.source.startswith(snippet, at) and (skip := skip - 1) < 0:
                    return Location(line.file, line.line, at + 1, len(snippet), line.source)
        return next(iter(self.lines), None)


def locate(text: str, start: int = 0, end: int | None = None) -> Location | None:
    """Where a piece of text stands in the study file, if it came from one."""
    return text.locate(start, len(text) if end is None else end) if isinstance(text, Text) else None
