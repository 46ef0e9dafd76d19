"""A board's interpreter and architecture, which select the firmware build."""

from dataclasses import dataclass, replace

from knnlet.board.transport.diagnosis import INSTALL_HINT
from knnlet.board.transport.repl import ProgramError
from knnlet.board.transport.rpc import RpcClient
from knnlet.errors import BoardError

MIN_MICROPYTHON_VERSION = (1, 23)
MPY_VERSION = (6, 3)  # of the pinned mpy-cross

# In the order of MP_NATIVE_ARCH_* in MicroPython's py/persistentcode.h.
ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc", "rv64imc"),
)
_IMPLEMENTATION_QUERY = (
    "[(i.name, i.version[:3], getattr(i, '_mpy', 0), getattr(i, '_machine', ''))"
    " for i in [__import__('sys').implementation]][0]"
)
_UNIQUE_ID_QUERY = "bytes(__import__('machine').unique_id())"


@dataclass(frozen=True)
class Identity:
    version: str
    architecture: str | None  # None for the CPython simulator, which runs source files
    chip: str = ""
    unique_id: str | None = None  # machine.unique_id() in hex; a virtual board has none

    def __str__(self) -> str:
        if self.architecture is None:
            return f"CPython {self.version}, viper shim"
        return f"MicroPython {self.version}, {self.architecture}, viper"


def read_identity(rpc: RpcClient) -> Identity:
    """Query the board. Raise BoardError if it cannot run the firmware."""
    identity = parse_identity(*rpc.eval(_IMPLEMENTATION_QUERY))
    try:
        return replace(identity, unique_id=rpc.eval(_UNIQUE_ID_QUERY).hex())
    except ProgramError as error:
        if not error.reason.startswith(("AttributeError", "ImportError", "ModuleNotFoundError")):
            raise
        return identity


def parse_identity(
    name: str, version_numbers: tuple[int, ...], mpy: int, chip: str = ""
) -> Identity:
    """Return the identity for the fields of `sys.implementation`; `mpy` is its `_mpy`."""
    version = ".".join(map(str, version_numbers))
    if name == "cpython":
        return Identity(version, None)
    if name == "circuitpython":
        raise BoardError(f"the board runs CircuitPython {version}, not MicroPython. {INSTALL_HINT}")
    if name != "micropython":
        raise BoardError(f"the board runs {name} {version}, not MicroPython. {INSTALL_HINT}")
    if version_numbers < MIN_MICROPYTHON_VERSION:
        minimum = ".".join(map(str, MIN_MICROPYTHON_VERSION))
        raise BoardError(
            f"MicroPython {version} is too old: the minimum is {minimum}. {INSTALL_HINT}"
        )
    architecture = mpy >> 10 & 0xF
    if architecture == 0:
        raise BoardError(f"this build of MicroPython {version} has no viper. {INSTALL_HINT}")
    if (mpy & 0xFF, mpy >> 8 & 3) != MPY_VERSION or architecture >= len(ARCHITECTURES):
        raise BoardError(
            f"this knnlet cannot compile for the board's MicroPython {version}. "
            "Upgrade knnlet, or install MicroPython 1.29."
        )
    return Identity(version, ARCHITECTURES[architecture], chip)
