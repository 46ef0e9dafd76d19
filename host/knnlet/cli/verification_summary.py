"""The summary that `verify`, `flash` and `demo` print."""

from collections.abc import Iterable
from decimal import Decimal

from knnlet.board.client import Prediction
from knnlet.board.install.deployment import DeploymentResult
from knnlet.board.streams import WindowPrediction
from knnlet.board.verification import Mismatch, VerificationResult
from knnlet.cli import output
from knnlet.firmware import FIRMWARE_DIR
from knnlet.model import Model

EXIT_MISMATCH = 1
_MAX_PRINTED_MISMATCHES = 5


def describe_deployment(deployment: DeploymentResult) -> str:
    if not deployment.written:
        return "nothing, as the board was up to date"
    paths = dict.fromkeys(
        FIRMWARE_DIR if path.startswith(f"{FIRMWARE_DIR}/") else path for path in deployment.written
    )
    return f"{', '.join(paths)} ({sum(deployment.written.values()):,} bytes)"


def print_verification(
    model: Model, result: VerificationResult, summary_fields: Iterable[tuple[str, object]]
) -> None:
    """Print `summary_fields` and `result`. After a mismatch, print the first few."""
    parity = f"{result.matching:,}/{result.samples:,} samples match the host bit for bit"
    # "us", as some terminal encodings lack the letter mu.
    timing = f"{result.median_us:,} us per prediction (median), {result.worst_us:,} us at worst"
    unique_id = f", ID {result.board.unique_id}" if result.board.unique_id else ""
    board = f"{result.port}: {result.board}{unique_id}"
    output.print_fields([("Board", board), *summary_fields, ("Parity", parity), ("Time", timing)])
    for mismatch in result.mismatches[:_MAX_PRINTED_MISMATCHES]:
        _print_mismatch(model, mismatch)
    if result.mismatches:
        output.print_message(
            "error: the board and the host disagree. Run `knnlet flash`, then verify."
        )


def _print_mismatch(model: Model, mismatch: Mismatch) -> None:
    values = (
        f"{Decimal(str(reading)).scaleb(-int(decimals)).normalize():f}"
        for reading, decimals in zip(mismatch.sample, model.decimals, strict=True)
    )
    output.print_result(f"\nMismatch on sample {mismatch.index + 1}: {','.join(values)}")
    predictions = {"  host": mismatch.host, "  board": mismatch.board}
    output.print_fields(
        (side, _format_prediction(model, value)) for side, value in predictions.items()
    )
    if isinstance(mismatch.board, WindowPrediction):
        features = zip(model.feature_names, mismatch.sample, mismatch.board.features, strict=False)
        for name, expected, actual in features:
            if actual != expected:
                output.print_result(f"  {name}: {expected} on the host, {actual} on the board")


def _format_prediction(model: Model, prediction: Prediction) -> str:
    labels: dict[object, str] = dict(enumerate(model.labels))
    label = labels.get(prediction.label, f"class {prediction.label}")
    if model.data.regression:
        label = f"raw outputs {prediction.label}"
    return (
        f"{label}{' (out of range)' * prediction.saturated}; rows {list(prediction.rows)}, "
        f"distances {list(prediction.distances)}, shares {list(prediction.shares)}"
    )
