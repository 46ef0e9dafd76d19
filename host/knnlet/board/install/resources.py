"""Checking that a model fits a board's RAM and flash, and suggesting a `--budget` if not."""

import math
from dataclasses import dataclass
from pathlib import PurePosixPath

from knnlet.board.transport.filesystem import RemoteFilesystem
from knnlet.board.transport.rpc import RpcClient
from knnlet.errors import BoardError
from knnlet.firmware import find_imported_modules
from knnlet.messages import format_count
from knnlet.model import Model
from knnlet_device.file_format import MAX_DISTANCE

# The check counts the firmware at its file size, but loaded code takes more. A suggested budget
# must also pass the trial load, so it leaves this margin.
_RAM_MARGIN_BYTES = 12_000
_MAX_PROBED_EXCESS_BYTES = 100_000  # beyond the model's size
# A heap this many times larger than needed has the block, even if it is split into two regions.
_AMPLE_HEAP_FACTOR = 3
_DIRECTORY_BLOCKS = 8  # littlefs takes two for a directory, and more to rewrite it
_BLOCK_OVERHEAD = 0.02  # the fraction of a littlefs block that points to earlier blocks
_MIN_BUDGET_BYTES = 500


@dataclass(frozen=True)
class ResourceCheck:
    """A board's RAM and flash, in bytes, against the needs of `model` and its other files."""

    model: Model
    largest_block: int  # beside the firmware; capped at _MAX_PROBED_EXCESS_BYTES over the need
    flash_free: int
    flash_needed: int  # by the model and the other new files
    flash_for_model: int

    @property
    def is_sufficient(self) -> bool:
        return self.model.ram_bytes <= self.largest_block and self.flash_needed <= self.flash_free

    @property
    def is_ram_marginal(self) -> bool:
        return self.largest_block - self.model.ram_bytes < 2 * _RAM_MARGIN_BYTES

    def suggest_budget(self) -> int:
        """Return a file size at which any model of the same table fits."""
        model = self.model
        overhead = _RAM_MARGIN_BYTES + 20 * model.n_features + 12 * len(model.labels)
        available_ram = self.largest_block - overhead
        # Beside its file a model takes 4 bytes of RAM per row; a row has at least 2 in the file.
        ram_limit = max(available_ram - 4 * model.n_rows, available_ram // 3)
        rejected_size = len(model.to_bytes())
        return int(0.95 * min(ram_limit, self.flash_for_model, rejected_size)) // 100 * 100

    def make_error(self, has_failed_trial: bool = False) -> BoardError:
        ram = f"{self.model.ram_bytes:,} bytes of RAM in one block"
        if has_failed_trial:
            ram += f" (the largest, of {self.largest_block:,}, leaves too little to run it)"
        elif self.largest_block < self.model.ram_bytes + _MAX_PROBED_EXCESS_BYTES:
            ram += f" (the largest beside the firmware is {self.largest_block:,})"
        if self.model.n_learned:
            rows = format_count(self.model.n_learned, "learned row")
            ram += f", {self.model.learned_ram_bytes:,} more for its {rows},"
        hint = "Free some of the board's flash or RAM, or use a larger board."
        if (budget := self.suggest_budget()) >= _MIN_BUDGET_BYTES:
            hint = f"Export it again with --budget {budget}."
        if self.model.n_learned and self.is_sufficient:
            hint = "Remove rows with Model.forget, or export again with them and a --budget."
        return BoardError(
            f"the model does not fit: it needs {ram} and {self.flash_needed:,} bytes of flash "
            f"({self.flash_free:,} are free). {hint}"
        )


def estimate_server_bytes(model: Model) -> int:
    """Return the RAM that the server takes for a typed line, a request and its sample."""
    return 4096 + min(26 * model.n_features, 8192) + 36 * model.n_features


def estimate_firmware_bytes(model: Model, firmware_files: dict[str, bytes]) -> int:
    """Return the file size of the firmware modules that serving `model` may import."""
    is_classifier = not (model.data.anomaly or model.data.regression)
    has_rejection = model.data.rejection_threshold < MAX_DISTANCE
    is_imported = {
        "codebook": model.data.codebook is not None,
        **dict.fromkeys(["anomaly", "anomaly_learner"], model.data.anomaly is not None),
        **dict.fromkeys(["regression", "regression_learner"], model.data.regression is not None),
        "vote_weights": is_classifier and (model.weights != "uniform" or has_rejection),
        "normalize": model.metric == "cosine",
        **dict.fromkeys(["stream", "stream_server", "events"], model.window is not None),
        **dict.fromkeys(["startup", "model_methods", "learner", "server", "sample_items"], True),
    }
    modules = find_imported_modules(name for name in is_imported if is_imported[name])
    return sum(
        len(content)
        for path, content in firmware_files.items()
        if PurePosixPath(path).stem in modules
    )


def get_free_ram(rpc: RpcClient) -> int:
    return rpc.eval("(__import__('gc').collect(),__import__('gc').mem_free())[1]")


def measure_largest_block(rpc: RpcClient, model: Model, firmware_bytes: int) -> int:
    """Return `ResourceCheck.largest_block`. Unless RAM is ample, this resets the board."""
    reserved_bytes = firmware_bytes + estimate_server_bytes(model)
    max_bytes = model.ram_bytes + _MAX_PROBED_EXCESS_BYTES
    if get_free_ram(rpc) >= _AMPLE_HEAP_FACTOR * (reserved_bytes + model.ram_bytes):
        return max_bytes
    rpc.clear_heap()
    largest_block = rpc.call("status", "find_largest_block", max_bytes, reserved_bytes)
    rpc.clear_heap()  # the probe's allocation may still be reachable
    return largest_block


def check_resources(
    filesystem: RemoteFilesystem,
    model: Model,
    largest_block: int,
    other_file_sizes: list[int],
    is_model_new: bool,
) -> ResourceCheck:
    """Count the old files as occupied, as they stay until the new ones are complete."""
    block_bytes, free_bytes = filesystem.get_free_space()

    def get_stored_size(size: int) -> int:
        return math.ceil(size * (1 + _BLOCK_OVERHEAD) / block_bytes) * block_bytes

    other_bytes = sum(map(get_stored_size, other_file_sizes)) + _DIRECTORY_BLOCKS * block_bytes
    flash_for_model = int((free_bytes - other_bytes) / (1 + _BLOCK_OVERHEAD))
    needed_bytes = other_bytes + (get_stored_size(len(model.to_bytes())) if is_model_new else 0)
    return ResourceCheck(model, largest_block, free_bytes, needed_bytes, flash_for_model)
