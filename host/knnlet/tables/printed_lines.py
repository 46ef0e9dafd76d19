"""Parsing one line that a board prints, such as `R = 77 G = 193`, a tuple or a dict."""

import ast
import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from knnlet.tables.text import normalize_text

# The byte order mark of each concatenated file, or a serial monitor's or a logger's timestamp.
_LINE_PREFIX_PATTERN = re.compile(
    r"\ufeff|\d\d:\d\d:\d\d[.:]\d{3} (?:->|>) ?|\[(?:[\d-]{10}[ T])?\d\d:\d\d:\d\d[.:,\d]*\] ?"
    r"|(?:[\d-]{10}[ T])?\d\d:\d\d:\d\d[.,\d]*[ -]+\[?(?:DEBUG|INFO)\]?:?(?: -)? "
)
_NMEA_CHECKSUM_PATTERN = re.compile(r"\*[0-9A-Fa-f]{2}(?=\s*$)")
TIMESTAMP_NAME = "timestamp"

_UNIT = (
    r"(?:[kmunhcdMG]?(?:g|m|s|V|A|W|Pa|Hz|T|[Oo]hms?|bar|lx)|o?[CFK]|G|dBm?|deg(?:rees?|[CF])?|rad"
    r"|dps|rpm|pp[mb]|[Ll]ux|bpm|RH|psi|sec|in|Celsius|Fahrenheit|\w*[°º%µμΩ]\w*"
    r"|[^\W\d]+/(?:s|sec|h|min|m|L)(?:\^?[23²³])?)"
)
_UNIT_PATTERN = re.compile(rf"{_UNIT}(?: {_UNIT})?")
_NUMBER = r"(?>[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
_NUMBER_PATTERN = re.compile(_NUMBER)
_WORD = r"(?:[^\W\d]|[°%])(?:[\w°%^/.'+-]*[\w°%+])?"
_QUOTED = r"""b?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_MISSING = r"(?:-?nan|NaN|NAN|None|null)\b"
_MAC_ADDRESS = r"(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}"
# `Sensor 1: 5`, `415nm: 5` or `1=5`, but neither a time nor the counter of `Row 1: 5 6`.
_NUMBERED_NAME = (
    rf"(?:(?:{_WORD} ){{1,2}}\d++[a-z]*+|\d++[a-z]++|\d++(?==))"
    rf"(?=(?: ?=| ?: ) ?{_NUMBER}(?![ ,]+{_NUMBER}(?![a-z]* ?[:=])))"
)
_TOKEN_PATTERN = re.compile(
    r" ?(?:"
    + "|".join(
        (
            rf"(?P<missing>{_MISSING})",
            rf"(?P<name>{_QUOTED}|{_MAC_ADDRESS}|{_NUMBERED_NAME}|{_WORD}(?: {_WORD}){{0,5}}?"
            r"(?: ?[(\[][^()\[\],:=]{1,8}[)\]])?) ?[:=]",
            r"(?P<time>(?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d(?:\.\d+)?Z?|\d{4}-\d\d-\d\d)",
            rf"(?P<number>{_NUMBER})(?P<unit>{_UNIT})?(?![\w.+-])",
            rf"(?P<quoted>{_QUOTED})",
            r"(?P<open>[(\[{])|(?P<close>[)\]}])",
            r"(?P<separator>[,;|:=<>$#*!&@~/]|-+>?(?= |$))",
            r"(?P<word>[^ ,;|:=()\[\]{}]+)",
        )
    )
    + ")"
)
# The type names around a printed array, OrderedDict or named tuple.
_CONSTRUCTOR_PATTERN = re.compile(
    r"\barray\('\w', |, dtype=\w+(?=\))|\b(?:array|[A-Z]\w+)\((?=[\[{]|\w+=)"
)
# Corrupted bytes, boot messages, a REPL prompt, an abbreviated array, and 1,5;2,5 (2 or 4 values).
_INVALID_LINE_PATTERN = re.compile(
    r"[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd]|\b0x[0-9a-fA-F]|^>>>|, \.\.\.,"
    r"|^(?=.*; ?\S).*?(?<![\d,.])\d++,\d++(?![,.])"
)
# Symbols around the values, or a time before them.
_FRAME_PATTERN = re.compile(r"<.*>|\$.*[#;]|(?:[\d.]+:|\[ ?[\d.]+\]) .*")
_BYTES_LITERAL_PATTERN = re.compile(r"b'(.*?)(?:\\r)?\\n'")  # from print(port.readline())
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_BOOLEANS = {"True": "1", "true": "1", "False": "0", "false": "0"}


@dataclass(slots=True, eq=False)
class Field:
    value: str  # as printed; "" for a missing value
    name: str = ""
    group: str = ""  # distinguishes equal names, such as the X of `Accel: X=1` and `Gyro: X=2`
    is_text: bool = False

    @property
    def is_unit(self) -> bool:
        return self.is_text and not self.name and bool(_UNIT_PATTERN.fullmatch(self.value))


@dataclass(slots=True)
class Record:
    """The fields of one line."""

    fields: list[Field]
    tag: str = ""  # a name for the whole line, as in `accel: 1 2 3`
    is_mapping: bool = False
    is_bracketed: bool = False  # a reading is in a tuple, a list, a mapping or a frame

    @property
    def readings(self) -> list[Field]:
        return [field for field in self.fields if not field.is_text]


def strip_log_markup(line: str) -> str:
    """Return `line` without a byte order mark, a log's timestamp or an NMEA checksum."""
    if prefix := _LINE_PREFIX_PATTERN.match(line):
        line = line[prefix.end() :]
    return _NMEA_CHECKSUM_PATTERN.sub("", line) if line.startswith("$") else line


def parse_line(line: str) -> Record | None:
    """Return the fields of `line`, or None if it has no value or is visibly corrupted."""
    if _INVALID_LINE_PATTERN.search(line):
        return None
    text = normalize_text(line)
    if literal := _BYTES_LITERAL_PATTERN.fullmatch(text):
        text = literal[1].replace("\\t", " ")
    if "(" in text or "dtype" in text:
        text = _CONSTRUCTOR_PATTERN.sub(lambda match: "(" * ("(" in match[0]), text)
    parser = _LineParser()
    try:
        for kind, token in _tokenize(text):
            parser.add_token(kind, token)
        record = parser.finish_record()
    except ValueError:
        return None
    record.is_bracketed |= bool(literal or _FRAME_PATTERN.fullmatch(text))
    has_value = any(field.name if field.is_text else field.value for field in record.fields)
    return record if has_value else None


def _tokenize(text: str) -> Iterator[tuple[str, str]]:
    """Yield the (kind, text) tokens of `text`. A unit is a word that follows a number."""
    previous_kind = ""
    for match in _TOKEN_PATTERN.finditer(text):
        kind = match.lastgroup or ""
        token = match[kind]
        if kind == "unit":
            yield "number", match["number"]
        elif kind == "name" and previous_kind == "number":  # the C of `Temp: 21 C Humidity: 40`
            unit, _, name = token.partition(" ")
            if name and _UNIT_PATTERN.fullmatch(unit) and not _UNIT_PATTERN.fullmatch(name):
                yield "unit", unit
                token = name
        elif kind == "word" and previous_kind == "number" and _UNIT_PATTERN.fullmatch(token):
            kind = "unit"
        yield kind, token
        previous_kind = kind


def _unquote(token: str) -> str:
    if not re.fullmatch(_QUOTED, token):
        return token
    text = token.removeprefix("b")[1:-1]
    if "\\" in text:
        with contextlib.suppress(SyntaxError, ValueError):
            value = ast.literal_eval(token.replace("\\/", "/"))
            text = value.hex() if isinstance(value, bytes) else value
    return normalize_text(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


class _LineParser:
    """Builds a Record from tokens. A name applies to the values up to the next name."""

    def __init__(self) -> None:
        self._record = Record([])
        self._runs: list[list[Field]] = []  # the values of each name
        self._name = self._group = ""
        self._brackets: list[tuple[str, str]] = []  # the closing bracket, and the enclosing group
        self._previous_kind = self._previous_token = ""
        self._has_separator = self._ends_with_numbered_word = False

    def add_token(self, kind: str, token: str) -> None:
        """Process one token. Raise ValueError if it is invalid at this position."""
        fields = self._record.fields
        if kind == "name":
            self._start_name(_unquote(token))
        elif kind == "open":
            self._brackets.append((_CLOSING_BRACKETS[token], self._group))
            self._record.is_mapping |= token == "{"
        elif kind == "close":
            if not self._brackets or self._brackets[-1][0] != token:
                raise ValueError(token)
            self._name, self._group = "", self._brackets.pop()[1]
        elif kind == "separator":
            self._has_separator |= token in ",;"
            if token == ":" and self._record.is_mapping and self._previous_kind == "number":
                if self._name:
                    self._runs[-1].pop()
                self._start_name(fields.pop().value)  # a numeric key
                kind = "name"
            elif token == "," and (self._previous_token == "," or self._previous_kind == "name"):
                self._add_value("")
        elif kind == "number":
            if not math.isfinite(float(token)):
                raise ValueError(token)
            self._add_value(token)
            self._ends_with_numbered_word = self._previous_kind == "word"
        elif kind == "missing":
            self._add_value("")
        elif kind == "time":
            name = self._name if self._previous_kind == "name" else TIMESTAMP_NAME
            fields.append(Field(token, name, is_text=True))
        elif kind == "word" and (
            self._previous_kind == "word"
            or (self._previous_kind == "unit" and _UNIT_PATTERN.fullmatch(token))
        ):
            fields[-1].value += f" {token}"
        else:
            self._add_text(_unquote(token))
        self._previous_kind, self._previous_token = kind, token

    def finish_record(self) -> Record:
        """Return the record, with the names resolved. Raise ValueError for an unclosed bracket."""
        if self._brackets or self._previous_kind == "name":
            raise ValueError(self._previous_token)
        record = self._record
        if self._name and self._ends_with_numbered_word and self._previous_kind == "number":
            number = record.fields.pop()  # of a label such as `level 2`
            record.fields[-1].value += f" {number.value}"
            self._runs[-1].pop()
        runs = [run for run in self._runs if run]
        if len(runs) > 1 and len(runs[-1]) == 2 and all(len(run) == 1 for run in runs[:-1]):
            if self._previous_kind != "close":  # the numeric label of `R=1,G=2,3`
                runs[-1].pop().name = ""
        elif len(runs) == 1 and len(runs[0]) > 1 and not record.is_mapping:
            record.tag = runs[0][0].name
            for field in runs.pop():
                field.name = ""
        for run in runs:
            for index, field in enumerate(run if len(run) > 1 else ()):
                field.name += f"_{index}"
        if runs and not record.is_mapping:
            self._extract_tag()
        elif not self._runs and not self._has_separator:
            self._use_words_as_names()
        return record

    def _start_name(self, name: str) -> None:
        if self._name and not self._runs[-1]:  # a name of names, as in `Gyro: X=1`
            self._group = self._name
        elif name[-2:-1] == " ":  # `Gyro X: 1, Y: 2`
            self._group = name[:-2]
        self._name = name
        self._runs.append([])

    def _add_value(self, value: str) -> None:
        self._record.fields.append(Field(value, self._name, self._group))
        self._record.is_bracketed |= bool(self._brackets) and self._previous_kind != "open"
        if self._name:
            self._runs[-1].append(self._record.fields[-1])

    def _add_text(self, text: str) -> None:
        is_named = self._previous_kind == "name"
        if is_named and _NUMBER_PATTERN.fullmatch(value := _BOOLEANS.get(text, text)):
            self._add_value(value)
            return
        self._record.fields.append(Field(text, self._name if is_named else "", is_text=True))
        if is_named:
            self._name = ""

    def _extract_tag(self) -> None:
        """Move the tag of `adc R=1 G=2` or `adc: R=1 G=2` from the fields to the record."""
        record = self._record
        first, *others = named_fields = [field for field in record.fields if field.name]
        tag, _, name = first.name.rpartition(" ")
        # A short or lowercase word is a name by itself, unlike that of `Soil moisture: 5`.
        is_name = name.isalnum() and (len(name) <= 2 or first.name.islower())
        if tag and is_name and others and not any(" " in field.name for field in others):
            first.name, record.tag = name, tag
        elif all(field.group == first.group for field in others):
            record.tag = first.group
        for field in named_fields:
            if field.group == record.tag:
                field.group = ""

    def _use_words_as_names(self) -> None:
        """Read `ax 1 ay 2` as named values."""
        all_fields = self._record.fields
        fields = [
            field
            for field, next_field in zip_longest(all_fields, all_fields[1:])
            if not (field.is_unit and (next_field is None or next_field.is_text))
        ]
        pairs = list(zip(fields[::2], fields[1::2], strict=False))
        if len(pairs) > 1 and all(
            word.is_text and not word.name and not number.is_text for word, number in pairs
        ):
            named_fields = [Field(number.value, word.value) for word, number in pairs]
            used_count = all_fields.index(pairs[-1][1]) + 1
            self._record.fields = named_fields + all_fields[used_count:]
