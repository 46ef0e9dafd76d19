"""Installing the firmware and a model so that a power cut at any point leaves both complete.

Every file is staged and verified before an installed file changes.
"""

import errno
import itertools
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from knnlet.board.install import resources
from knnlet.board.install.bundle import MAIN, MAX_MAIN_BYTES, generate_main, is_generated_main
from knnlet.board.install.download import back_up_learned_rows
from knnlet.board.install.staging import get_staged_path, install_firmware, recover_deployment
from knnlet.board.install.user_program import find_named_models
from knnlet.board.transport.filesystem import RemoteFilesystem, compute_fingerprint
from knnlet.board.transport.identity import Identity
from knnlet.board.transport.repl import ProgramError
from knnlet.board.transport.rpc import RpcClient
from knnlet.callbacks import MessageCallback, ProgressCallback, discard_message, discard_progress
from knnlet.errors import BoardError
from knnlet.firmware import FIRMWARE_DIR, build_firmware_files
from knnlet.messages import format_names
from knnlet.model import Model
from knnlet_device.file_format import BACKUP_SUFFIX, MAGIC
from knnlet_device.learned_rows import get_reserve_bytes
from knnlet_device.startup import STAGING_DIRECTORY


@dataclass
class DeploymentResult:
    written: dict[str, int] = field(default_factory=dict)  # the size of each new or changed file
    has_user_main: bool = False  # whether a main.py of the user's was kept
    other_models: list[str] = field(default_factory=list)  # which that main.py loads instead
    main_backup: str | None = None  # on the board, if the user's main.py was replaced
    model_backup: Path | None = None  # on the host, if the replaced model had learned rows


@dataclass
class Deployment:
    """Installs the firmware, `model` as `name` and, unless the user has one, a main.py."""

    rpc: RpcClient
    identity: Identity
    model: Model
    name: str
    serve: bool = True
    replace_main: bool = False
    progress: ProgressCallback = discard_progress
    on_message: MessageCallback = discard_message

    def __post_init__(self) -> None:
        # An RP2040's or RP2350's REPL is on native USB.
        self._filesystem = RemoteFilesystem(self.rpc, has_flow_control="RP2" in self.identity.chip)
        self._firmware = build_firmware_files(self.identity.architecture)
        self._result = DeploymentResult()

    def install_files(self) -> DeploymentResult:
        """Update the files that differ. After any failure, this can be called again."""
        filesystem, model = self._filesystem, self.model
        firmware_bytes = resources.estimate_firmware_bytes(model, self._firmware)
        largest_block = resources.measure_largest_block(self.rpc, model, firmware_bytes)
        recover_deployment(filesystem)
        old_firmware, old_model, old_backup = filesystem.get_fingerprints(
            FIRMWARE_DIR, self.name, self.name + BACKUP_SUFFIX
        )
        files = {} if old_firmware == self._get_firmware_fingerprint() else dict(self._firmware)
        replaces_firmware = bool(files) and old_firmware is not None
        if old_model != compute_fingerprint(model.to_bytes()):
            files[self.name] = model.to_bytes()
        replaces_model = self.name in files and (old_model, old_backup) != (None, None)
        if replaces_model:
            self._require_model_file()

        old_main, main = filesystem.read_file(MAIN, 0, MAX_MAIN_BYTES), generate_main(self.name)
        has_generated_main = old_main is not None and is_generated_main(old_main)
        keeps_main = old_main is not None and not has_generated_main and not self.replace_main
        self._result.has_user_main = keeps_main
        if keeps_main:
            stored_names = [name for name, *_ in self.rpc.call("status", "list_models", MAGIC)]
            named_models = find_named_models(filesystem, [self.name, *stored_names])
            self._result.other_models = [] if self.name in named_models else named_models
        if self.serve and not keeps_main and (old_main or b"").rstrip() != main.rstrip():
            files[MAIN] = main

        if files or largest_block < model.ram_bytes:
            sizes = [len(content) for path, content in files.items() if path != self.name]
            check = resources.check_resources(
                filesystem, model, largest_block, sizes, self.name in files
            )
            if not check.is_sufficient:
                raise check.make_error()
            if replaces_model:
                self._back_up_model()
            self._result.written |= {path: len(content) for path, content in files.items()}
            # With no firmware to protect and enough RAM, the load for the final check suffices.
            needs_trial = replaces_firmware or check.is_ram_marginal or model.n_learned > 0
            self._stage_files(files, check, needs_trial)
            self._commit_files(files, old_main)
            if needs_trial:  # frees the installer, and old modules that boot.py has imported
                self.rpc.reset()
        if has_generated_main and not self.serve:
            filesystem.remove_paths(MAIN)
        if other_models := self._result.other_models:
            self.on_message(
                f"warning: the board's own {MAIN} loads {format_names(other_models)}, not "
                f"{self.name!r}, so it does not run this model. Edit it, or flash with --as NAME."
            )
        return self._result

    def _get_firmware_fingerprint(self) -> dict[str, object]:
        # The directory is compared and replaced as a unit, as a stale x.py would shadow x.mpy.
        return {
            posixpath.basename(path): compute_fingerprint(content)
            for path, content in self._firmware.items()
        }

    def _require_model_file(self) -> None:
        """Refuse to replace a file that is neither a model nor one whose save was interrupted."""
        prefix, backup_prefix = (
            self._filesystem.read_file(path, 0, len(MAGIC))
            for path in (self.name, self.name + BACKUP_SUFFIX)
        )
        if prefix is not None and MAGIC not in (prefix, backup_prefix):
            raise BoardError(
                f"the board has a {self.name} that is not a model. "
                "Rename the model, or delete that file."
            )

    def _back_up_model(self) -> None:
        path = back_up_learned_rows(self._filesystem, self.name, self.progress)
        if path and path != self._result.model_backup:
            self._result.model_backup = path
            self.on_message(f"The board's {self.name} has learned rows. Its backup is {path}.")

    def _stage_files(
        self, files: dict[str, bytes], check: resources.ResourceCheck, needs_trial: bool
    ) -> None:
        """Upload `files`. A trial then loads the model on an empty heap, as at power-up."""
        try:
            staged_files = {get_staged_path(path): content for path, content in files.items()}
            self._filesystem.write_files(staged_files, self.progress)
            if needs_trial:
                self.rpc.reset()
                path = get_staged_path(self.name) if self.name in files else self.name
                reserved_bytes = resources.estimate_server_bytes(self.model)
                if self.model.n_learned:  # the margin that the board's own save requires
                    reserved_bytes += get_reserve_bytes(self.model.n_features)
                self.rpc.call(
                    "loader",
                    "load_model",
                    path,
                    self.model.checksum,
                    STAGING_DIRECTORY,
                    reserved_bytes,
                )
                self.rpc.reset()
        except ProgramError as error:
            self.rpc.reset()
            self._filesystem.remove_paths(STAGING_DIRECTORY)
            if error.reason.startswith("MemoryError"):
                raise check.make_error(has_failed_trial=True) from None
            if re.match(rf"OSError\W+(Errno )?{errno.ENOSPC}\b", error.reason):
                raise BoardError(
                    f"the board's flash filled up before {check.flash_needed:,} bytes were "
                    "written. Delete files, or export a smaller model with --budget."
                ) from None
            raise

    def _commit_files(self, files: dict[str, bytes], old_main: bytes | None) -> None:
        """Install in dependency order: the firmware, the model, then main.py."""
        filesystem = self._filesystem
        if files.keys() >= self._firmware.keys():
            install_firmware(filesystem)
        filesystem.move_path(get_staged_path(self.name), self.name)
        filesystem.remove_paths(self.name + BACKUP_SUFFIX)  # left by an interrupted save
        if MAIN in files and old_main is not None and is_generated_main(old_main):
            filesystem.remove_paths(get_staged_path(MAIN))
            filesystem.overwrite_script(MAIN, files[MAIN])
        elif MAIN in files:
            if old_main is not None:
                self._back_up_main()
            filesystem.move_path(get_staged_path(MAIN), MAIN)
        filesystem.remove_paths(STAGING_DIRECTORY)

    def _back_up_main(self) -> None:
        filesystem = self._filesystem
        for number in itertools.count(1):
            path = f"{MAIN}.bak{number if number > 1 else ''}"
            original, backup = filesystem.get_fingerprints(MAIN, path)
            if backup is None:
                filesystem.copy_file(MAIN, get_staged_path(path))
                filesystem.move_path(get_staged_path(path), path)
                (backup,) = filesystem.get_fingerprints(path)
                if backup != original:
                    raise BoardError(f"{path} reads back corrupted, so {MAIN} was kept. Try again.")
            if backup == original:
                self._result.main_backup = path
                return
