"""A virtual board on a real littlefs or FAT image, which logs every write to its flash."""

import contextlib
import struct
import subprocess
from pathlib import Path
from subprocess import PIPE, STDOUT

import knnlet
from knnlet.simulators.unix_port import UnixBoard
from raw_repl import open_filesystem, open_repl

MOUNT_SCRIPT = Path(__file__).with_name("on_board") / "mount_disk.py"
BLOCK_BYTES = {"VfsLfs2": 4096, "VfsFat": 512}
RUN_MAIN = "\nsys.path[:] = ['', '/lib']\nexec(open('main.py').read())"


def generate_cut_images(initial_image, writes, has_torn_writes):
    """Yield the image after each of `writes` and, with `has_torn_writes`, halfway through each."""
    image = bytearray(initial_image)
    for address, content in writes:
        for size in (len(content) // 2, len(content)) if has_torn_writes else (len(content),):
            if image[address : address + size] != content[:size]:
                image[address : address + size] = content[:size]
                yield bytes(image)


class Disk:
    def __init__(self, micropython, directory, vfs_class, size=512 << 10):
        self._micropython = micropython
        self._directory = directory
        self._has_torn_writes = vfs_class == "VfsLfs2"  # FAT relies on atomic sector writes
        constants = f"VFS_CLASS = {vfs_class!r}\nBLOCK_BYTES = {BLOCK_BYTES[vfs_class]}\n"
        self._boot_code = constants + MOUNT_SCRIPT.read_text()
        self.image = directory / "disk.img"
        self.image.write_bytes(b"\xff" * size)
        self._run_code("FORMAT = True\n" + self._boot_code).check_returncode()
        (directory / "boot.py").write_text(self._boot_code)

    def start_board(self):
        (self._directory / "disk.log").write_bytes(b"")
        return UnixBoard(self._micropython, self._directory, heap_bytes=1 << 20)

    @contextlib.contextmanager
    def connect(self):
        with self.start_board() as simulator, knnlet.connect(simulator.url) as board:
            yield board

    @contextlib.contextmanager
    def open_repl(self):
        with self.start_board() as simulator, open_repl(simulator.url) as repl:
            yield repl

    @contextlib.contextmanager
    def open_filesystem(self):
        with self.open_repl() as repl:
            yield open_filesystem(repl)

    def flash_model(self, model, name="model.knn", **options):
        with self.connect() as board:
            return board.flash(model, name, **options).deployment

    def get_cut_images(self, initial_image):
        """Return the image after a power cut at each write since the board last started."""
        return list(generate_cut_images(initial_image, self._read_writes(), self._has_torn_writes))

    def power_up(self, stdin):
        """Return the output of a board that boots from this disk and receives `stdin`."""
        return self._run_code(self._boot_code + RUN_MAIN, stdin).stdout

    def read_file(self, path):
        """Return the content of `path`, or the traceback."""
        return self._run_code(f"{self._boot_code}\nsys.stdout.write(open({path!r}).read())").stdout

    def list_directory(self, path):
        """Return the printed list of the entries of `path`, or the traceback."""
        return self._run_code(f"{self._boot_code}\nprint(os.listdir({path!r}))").stdout

    def _read_writes(self):
        log = (self._directory / "disk.log").read_bytes()
        offset = 0
        while offset < len(log):
            address, size = struct.unpack_from("<II", log, offset)
            offset += 8 + size
            yield address, log[offset - size : offset]

    def _run_code(self, code, stdin=b""):
        command = [self._micropython, "-c", code]
        return subprocess.run(
            command, input=stdin, stdout=PIPE, stderr=STDOUT, cwd=self._directory, timeout=30
        )
