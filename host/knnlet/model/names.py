"""Run-length encoding of feature names: pixel1 … pixel784 is a prefix, a start and a count."""

import re
from collections.abc import Sequence

_NUMBERED_NAME = re.compile(r"(.*?)(0|[1-9][0-9]{0,8})")


def pack_names(names: Sequence[str]) -> bytes:
    """Return `names` as UTF-8, with one line per name or per run of numbered names."""
    lines, index = [], 0
    while index < len(names):
        line, run_length = names[index], 1
        if match := _NUMBERED_NAME.fullmatch(line):
            prefix, start = match[1], int(match[2])
            while (
                index + run_length < len(names)
                and names[index + run_length] == f"{prefix}{start + run_length}"
            ):
                run_length += 1
            if run_length > 1:
                line = f"{prefix}\t{start}\t{run_length}"
        lines.append(line)
        index += run_length
    return "\n".join(lines).encode()
