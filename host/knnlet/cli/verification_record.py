"""Each board's outcome of `flash` or `verify` for a test rig, as JSON data and as JUnit XML."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from knnlet.board.install.deployment import DeploymentResult
from knnlet.board.transport.identity import Identity
from knnlet.board.verification import VerificationResult
from knnlet.errors import BoardError, InputError
from knnlet.files import write_atomically

JUNIT_SIGNATURE = b"<testsuite"
_MAX_JUNIT_MISMATCHES = 20


@dataclass
class VerificationRecord:
    """Fields are set as the run proceeds, so a failed run reports those that it reached."""

    model: str
    port: str | None
    checksum: str | None = None
    board: Identity | None = None
    deployment: DeploymentResult | None = None
    result: VerificationResult | None = None
    error: BoardError | InputError | None = None
    start_time: float = field(default_factory=time.monotonic)
    end_time: float | None = None

    def to_dict(self) -> dict[str, Any]:
        if self.result is None:
            return {
                "status": "error",
                "model": self.model,
                "checksum": self.checksum,
                "port": self.port,
                "board": self.board and asdict(self.board),
                "error": str(self.error or "the run did not finish"),
            }
        values = self.result.to_dict() | {"model": self.model}
        if self.deployment:
            values["written"] = list(self.deployment.written)
            values["other_models"] = self.deployment.other_models
        return values


def save_junit(path: Path, command_name: str, records: Sequence[VerificationRecord]) -> None:
    """Write one test suite for each of `records`."""
    root = ElementTree.Element("testsuites")
    for record in records:
        case_name = f"{record.model} on {record.port}" if len(records) > 1 else record.model
        _add_suite(root, command_name, case_name, record)
    write_atomically(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _add_suite(
    root: ElementTree.Element, command_name: str, case_name: str, record: VerificationRecord
) -> None:
    """Add one test case: a failure after a mismatch, an error if the run did not finish."""
    values, result = record.to_dict(), record.result
    mismatches = values.pop("mismatches", [])
    values |= {"board": record.board, "unique_id": record.board and record.board.unique_id}
    seconds = f"{(record.end_time or time.monotonic()) - record.start_time:.3f}"
    counts = {"tests": 1, "failures": int(bool(mismatches)), "errors": int(result is None)}
    suite = _add_element(root, "testsuite", name=f"knnlet {command_name}", time=seconds, **counts)
    properties = _add_element(suite, "properties")
    for name, value in values.items():
        if value is not None:
            text = ", ".join(value) if isinstance(value, list) else value
            _add_element(properties, "property", name=name, value=text)
    case = _add_element(
        suite, "testcase", classname=f"knnlet.{command_name}", name=case_name, time=seconds
    )
    if result is None:
        _add_element(case, "error", message=values["error"])
    elif mismatches:
        message = f"{len(mismatches)} of {result.samples} samples differ from the host"
        failure = _add_element(case, "failure", message=message)
        failure.text = "\n".join(map(json.dumps, mismatches[:_MAX_JUNIT_MISMATCHES]))


def _add_element(
    parent: ElementTree.Element, tag: str, **attributes: object
) -> ElementTree.Element:
    printable = {  # XML cannot hold control characters, even escaped
        name: "".join(char if char.isprintable() else "?" for char in str(value))
        for name, value in attributes.items()
    }
    return ElementTree.SubElement(parent, tag, printable)
