"""What each column is, judged from the study and from a survey of all its cells. Doubt is refused."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from unicodedata import normalize

import polars as pl

from riskset.data.convert import Conversion, Kind
from riskset.data.formats.table import fold
from riskset.data.spellings import MARKERS, PATTERNS, Spelling, dates
from riskset.data.survey import Place, Survey
from riskset.data.wants import Want
from riskset.errors import InputError, Problem
from riskset.language.text import locate
from riskset.language.values import INDICATOR_WORDS
from riskset.spec.study import Role

_POINTS, _COMMAS = (Spelling.POINT, Spelling.POINT_OR_GROUP), (Spelling.COMMA, Spelling.COMMA_OR_GROUP)
_NUMBERS = (Spelling.COMPACT, Spelling.WHOLE, *_POINTS, *_COMMAS)
_DATES = (Spelling.DATE, Spelling.DAY_FIRST, Spelling.MONTH_FIRST, Spelling.EITHER_FIRST, Spelling.BAD_DATE)
_TEXTS = (Spelling.WORD, Spelling.TEXT)
_MEASURE = re.compile(r"[-<>=≤≥~$€£(\s]*\d[\d.,]*\s*[^\d\s]{0,10}")
_WORD_PAIRS = [
    (case(no), case(yes))
    for no, yes in (("no", "yes"), ("false", "true"))
    for case in (str.lower, str.upper, str.title)
]
_BOUND = re.compile(r"[<>≤≥]=?\s*-?[\d.,]+")
_MOST_MEASURES = 12
"""A few cells such as `5 mg` are a factor's levels. More are a measurement with its unit."""


def judge(
    surveys: Mapping[str, Survey], wants: Mapping[str, Want], decimal: str | None, separator: str | None
) -> dict[str, Conversion]:
    """`decimal` is the study's own word on the mark."""
    marks = {".": Spelling.POINT, ",": Spelling.COMMA}
    numeric = [survey for survey in surveys.values() if not survey.count(Spelling.TEXT)]
    proved = {mark for mark, spelling in marks.items() if any(survey.count(spelling) for survey in numeric)}
    found: dict[str, Conversion] = {}
    problems: list[Problem] = []
    for name, survey in surveys.items():
        try:
            found[name] = _Column(wants[name], survey, decimal, proved, separator).conversion()
        except InputError as error:
            if wants[name].used or wants[name].declared:
                problems += error.problems
            found[name] = Conversion(Kind.TEXT, tuple(MARKERS))
    if problems:
        raise InputError(*problems)
    return found


@dataclass(frozen=True)
class _Column:
    want: Want
    survey: Survey
    decimal: str | None
    proved: set[str]
    """The decimal marks that some column of the table leaves no doubt about."""
    separator: str | None

    def conversion(self) -> Conversion:
        want, count = self.want, self.survey.count
        numbers, days, texts = count(*_NUMBERS), count(*_DATES), count(*_TEXTS)
        if want.role is Role.ID:
            whole = self.survey.parsed and not self.survey.untidy
            return Conversion((Kind.LONG_ID if self.survey.long else Kind.WHOLE_ID) if whole else Kind.ID)
        if want.is_text:
            return self._text()
        if want.role is Role.INDICATOR:
            return Conversion(Kind.INDICATOR, decimal=self._decimal())
        if want.role is Role.NUMBER or want.declared == "number":
            return self._number()
        if want.declared == "date" or days > numbers + texts or self._is_compact():
            return self._date()
        if want.role is Role.TIME:
            return self._date() if days or texts > numbers else self._number()
        if not days + texts:
            quoted = any(re.match(PATTERNS[Spelling.WHOLE], text) for text in want.spelled - {*want.recode.values()})
            return self._text() if quoted and not want.computed else self._number()
        if not days + count(Spelling.TEXT):
            words = {word.strip().lower() for word in self.survey.cells(*_TEXTS)}
            if numbers:
                return self._number()
            return Conversion(Kind.TRUTH) if words <= {"true", "false"} and not want.spelled else self._text()
        return self._text() if self._is_factor() else self._number()

    def _is_compact(self) -> bool:
        return 0 < self.survey.count(Spelling.COMPACT) == self.survey.count(*_NUMBERS, *_DATES, *_TEXTS)

    def _is_factor(self) -> bool:
        """Whether a column with some text is one, as against numbers of which some or all cannot be read."""
        want, survey = self.want, self.survey
        texts = survey.cells(*_TEXTS)
        if want.factor or (want.spelled - {*want.recode.values()} and not want.computed):
            return True
        bounds = [bool(_BOUND.fullmatch(text.strip())) for text in texts]
        if survey.count(*_NUMBERS) and (all(bounds) or (any(bounds) and survey.count(*_POINTS, *_COMMAS))):
            return False
        if len(texts) > _MOST_MEASURES and all(_MEASURE.fullmatch(text.strip()) for text in texts):
            return False
        return survey.count(*_TEXTS) > survey.count(*_NUMBERS) and len(texts) > len(survey.cells(*_NUMBERS))

    def _number(self) -> Conversion:
        name, survey = self.want.name, self.survey
        binary = all(re.fullmatch(r"[01]([.,]0*)?", text.strip()) for text in survey.cells(*_NUMBERS))
        binary &= not (survey.parsed and survey.count(Spelling.POINT, Spelling.COMMA))
        stray = (*_DATES, Spelling.TEXT) if binary and self.want.role is not Role.TIME else (*_DATES, *_TEXTS)
        if cells := survey.cells(*stray):
            text, place = next(iter(cells.items()))
            recode = f"data.recode: {{{name}: {{{_quoted(text)}: ...}}}}"
            remedy = f"say what to read with `{recode}`, or list it in `data.missing`"
            if self.want.role is Role.ANY and not self.want.computed:
                remedy += f"; if the column is a factor, set `data.types: {{{name}: text}}`"
            if text.strip().casefold() == place.column.strip().casefold():
                remedy = "remove the repeated header"
            others = survey.count(*stray) - 1
            more = f" (nor {'are' if others > 1 else 'is'} {others:,} more)" if others else ""
            raise self._refuse(text, place, f"which is not a number{more}", remedy)
        return Conversion(Kind.NUMBER, decimal=self._decimal())

    def _decimal(self) -> str:
        survey = self.survey
        points, commas = survey.cells(Spelling.POINT), survey.cells(Spelling.COMMA)
        mark = self.decimal or ("," if survey.count(Spelling.COMMA) > survey.count(Spelling.POINT) else ".")
        if misfits := commas if mark == "." else points:
            fault = f"but the decimal mark of its numbers is `{mark}`"
            raise self._refuse(*next(iter(misfits.items())), fault, "use one mark throughout, and check `data.decimal`")
        if self.decimal:
            return mark
        dotted, commaed = survey.cells(Spelling.POINT_OR_GROUP), survey.cells(Spelling.COMMA_OR_GROUP)
        if not (points or commas):
            mark = "," if self.proved == {","} or (self.separator == ";" and self.proved != {"."}) else "."
        # Only a cell such as 1,234.5, or a comma-separated file with decimal points, shows that thousands are parted.
        grouped = any("." in text and "," in text for text in points | commas)
        grouped |= self.separator == "," and mark == "." and bool(points or self.proved == {"."})
        doubtful = {} if grouped else commaed if mark == "." else dotted
        if not (points or commas) and len(self.proved) > 1:
            doubtful = dotted | commaed
        for text, place in doubtful.items():
            fault = "which is ambiguous: a number with decimals, or with a thousands separator"
            raise self._refuse(text, place, fault, "name the decimal mark: `data.decimal: '.'` or `data.decimal: ','`")
        return mark

    def _date(self) -> Conversion:
        want, survey = self.want, self.survey
        setting = "say how dates are written, as in `data.date_format: '%d/%m/%Y'` or `'%m/%d/%Y'`"
        for text, place in survey.cells(Spelling.COMPACT).items():
            if not dates(pl.Series([text.strip()]), want.date_format, True).count():
                remedy = f"set `data.date_format: '%Y%m%d'`, or `data.types: {{{want.name}: number}}`"
                raise self._refuse(text, place, "which is ambiguous: a number, or a date", remedy)
        for text, place in survey.cells(Spelling.BAD_DATE).items():
            fault = f"which does not fit `{want.date_format}`" if want.date_format else "which is not a full date"
            raise self._refuse(text, place, fault, f"correct it, or {setting}; %y is a year of two digits")
        for text, place in survey.cells(*_NUMBERS[1:], *_TEXTS).items():
            raise self._refuse(
                text, place, "which is not a date", f"correct it, list it in `data.missing`, or {setting}"
            )
        day, month = (list(survey.cells(kind).items()) for kind in (Spelling.DAY_FIRST, Spelling.MONTH_FIRST))
        if day and month:
            fault = f"which has the month first, but `{day[0][0]}` in {day[0][1]} has the day first"
            raise self._refuse(*month[0], fault, "write all dates one way, best as YYYY-MM-DD")
        if not (day or month):
            for text, place in survey.cells(Spelling.EITHER_FIRST).items():
                raise self._refuse(text, place, "which is ambiguous: the day may come first, or the month", setting)
        return Conversion(Kind.DATETIME if survey.timed else Kind.DATE, day_first=not month)

    def _text(self) -> Conversion:
        want, survey = self.want, self.survey
        markers = tuple(cell for cell in MARKERS if cell not in want.spelled)
        levels = survey.cells(*_TEXTS)
        codes = all(text.strip().isupper() for text in levels) and any(len(text.strip()) == 2 for text in levels)
        for text, place in survey.cells(Spelling.MARKER).items():
            if text.strip() == "NA" and "NA" in markers and codes and survey.count(Spelling.TEXT):
                remedy = f"set `data.missing: [NA]`, or name it with `data.recode: {{{want.name}: {{NA: ...}}}}`"
                raise self._refuse(
                    text, place, "which is ambiguous: a missing value, or a code like the others", remedy
                )
        seen: dict[str, str] = {}
        lower = False
        for text, place in levels.items() if want.declared != "text" else ():
            text = normalize("NFC", text)
            first = seen.setdefault(fold(normalize("NFKC", text)).removesuffix("."), text)
            if first != text and survey.count(Spelling.TEXT):
                odd = first if text == first.strip() else text
                remedy = (
                    f"merge them with `data.recode: {{{want.name}: {{{_quoted(odd)}: {_quoted(first.strip())}}}}}`, "
                    f"or let case count with `data.types: {{{want.name}: text}}`"
                )
                raise self._refuse(
                    text, place, f"which differs from the level `{first}` only by case, spaces or a stop", remedy
                )
            lower |= first.strip() != text.strip()
        words = self._words()
        if not (words or lower) and want.declared != "text" and want.role is not Role.LEVEL:
            self._check_spelled(levels)
        as_written = not (lower or words or survey.untidy or survey.count(Spelling.MARKER, *_POINTS, *_COMMAS))
        return Conversion(Kind.LEVEL if want.role is Role.LEVEL else Kind.TEXT, markers, lower, as_written, words=words)

    def _words(self) -> tuple[str, str] | None:
        """A column of yes and no is read as the study writes them, so that they match."""
        words = {text for text in self.want.spelled if text.lower() in INDICATOR_WORDS}
        if not words or self.survey.count(Spelling.TEXT) or self.want.declared == "text":
            return None
        return next((pair for pair in _WORD_PAIRS if words <= set(pair)), None)

    def _check_spelled(self, levels: Mapping[str, Place]) -> None:
        """A comparison with a level in another case would be false in every row."""
        want, cells = self.want, {normalize("NFC", text.strip()): place for text, place in levels.items()}
        unmet = {fold(text): text for text in sorted(want.spelled - cells.keys())}
        for text, place in cells.items():
            if fold(text) in unmet and text not in want.spelled:
                fault = f"but the study writes `{unmet[fold(text)]}`, which matches no cell"
                remedy = f"spell it as the data do, or let case count with `data.types: {{{want.name}: text}}`"
                raise self._refuse(text, place, fault, remedy)

    def _refuse(self, text: str, place: Place, fault: str, remedy: str) -> InputError:
        message = f"in {place}, `{place.column}` is `{text[:60]}`, {fault}"
        return InputError(Problem(message, remedy, locate(self.want.name)))


def _quoted(text: str) -> str:
    return "'" + text[:60].replace("'", "''") + "'"
