"""Constants and framing of the serial protocol, shared by the board and the host.

    @ sequence(4 hex digits) code(1 byte) payload crc32(8 hex digits) newline

The CRC-32 covers all preceding bytes. A reply repeats its request's sequence number.
"""

from binascii import crc32

VERSION = 1
LEARNING_REVISION = 1  # a field of the HELLO reply; firmware without it evicts rows by default
MAX_LINE_BYTES = 255  # host to board, newline included: an ESP32's receive buffer holds 260
MAX_PAYLOAD_BYTES = MAX_LINE_BYTES - 15
SEQUENCE_MASK = 0xFFFF
FRAME_START = 0x40  # "@", which no valid sample contains
_USB_PACKET_BYTES = 64

# Request codes
HELLO = 0x48  # "H": starts a session at this sequence number
CONTINUATION = 0x2B  # "+": the payload continues in the next frame
PREDICT = 0x50  # "P"
EXPLAIN = 0x58  # "X": as PREDICT, plus the neighbors and vote shares
LEARN = 0x4C  # "L"
FORGET = 0x46  # "F"
ROOM = 0x52  # "R"
SAVE = 0x53  # "S"
PUSH = 0x57  # "W": readings for a window model

# Reply codes
OK = 0x3D  # "="
REJECTED = 0x21  # "!": the payload is the error message
OUT_OF_SEQUENCE = 0x3F  # "?": unexpected sequence number; the request was not executed


def pack_frame(sequence: int, code: int, payload: bytes) -> bytes:
    """Return a frame, without its line terminator."""
    body = b"@%04x%c" % (sequence, code) + payload
    return body + b"%08x" % crc32(body)


def terminate_reply(reply: bytes) -> bytes:
    """Append CR LF, and a second CR if the write would otherwise end with a full USB packet.

    The USB-Serial/JTAG port of an ESP32-C3 or C6 holds such a write until more data follows.
    """
    return reply + (b"\r\n" if (len(reply) + 2) % _USB_PACKET_BYTES else b"\r\r\n")


def unpack_frame(line: bytes) -> "tuple[int, int, bytes] | None":
    """Return (sequence, code, payload), or None if `line` is not a valid frame."""
    body = line[:-8]
    if len(body) < 6 or body[0] != FRAME_START or line[-8:] != b"%08x" % crc32(body):
        return None
    try:
        sequence = int(body[1:5], 16)
    except ValueError:
        return None
    return (sequence, body[5], body[6:]) if sequence >= 0 else None
