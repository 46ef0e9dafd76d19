"""USB enumeration: what the host can learn about a board without opening its port."""

import os
import re
from pathlib import Path

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

# (vendor, product) of MicroPython's USB stack on the RP2, and on the ESP32-S2 and S3. Most other
# ESP32 boards have a USB-to-serial chip, whose IDs also match devices such as 3D printers.
MICROPYTHON_USB_IDS = {(0x2E8A, 0x0005), (0x303A, 0x4001)}
_BRIDGE_VENDOR_IDS = {0x0403, 0x067B, 0x10C4, 0x1A86}  # FTDI, Prolific, Silicon Labs and WCH

# A Pico in BOOTSEL mode is a drive and has no serial port. These are for Linux, macOS and Windows.
BOOTSEL_DRIVES = [
    f"{directory}/{label}"
    for directory in ("/dev/disk/by-label", "/Volumes")
    for label in ("RPI-RP2", "RP2350")
] + [f"{letter}:/INFO_UF2.TXT" for letter in "DEFGHIJK"]


def list_usb_ports() -> list[ListPortInfo]:
    """Return the USB serial ports, sorted by device name."""
    return sorted(port for port in list_ports.comports() if port.vid is not None)


def normalize_device_name(device: str) -> str:
    """Return the name under which pyserial lists `device`, which may be a symlink or an alias."""
    if match := re.fullmatch(r"(?:[\\/]{2}[.?][\\/])?(COM\d+)", device, re.IGNORECASE):
        return match[1].upper()
    path = os.path.realpath(device) if Path(device).is_symlink() else device
    return re.sub(r"^/dev/tty\.", "/dev/cu.", path)  # macOS has both for each port


def find_usb_port(device: str) -> ListPortInfo | None:
    """Return the USB port that `device` names, if any."""
    names = device, normalize_device_name(device)
    return next((port for port in list_usb_ports() if port.device in names), None)


def is_bridge_port(port: ListPortInfo) -> bool:
    """Return whether `port` is a USB-to-serial chip, whose DTR and RTS may drive a board's pins."""
    return port.vid in _BRIDGE_VENDOR_IDS


def is_micropython_port(port: ListPortInfo) -> bool:
    return (port.vid, port.pid) in MICROPYTHON_USB_IDS or port.manufacturer == "MicroPython"


def has_board_in_bootsel() -> bool:
    return any(map(os.path.exists, BOOTSEL_DRIVES))
