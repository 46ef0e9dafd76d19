# The board's half of knnlet.board.transport.rpc. It must fit one 255-byte line, hence the short
# names. The reply's CRC continues the request's, so it matches no other request.
# Code runs in a namespace of its own, so it overwrites no global of the board's program.
# ruff: noqa: ANN001, ANN202

from binascii import crc32 as _crc


def _rpc(code, crc):
    if _crc(code) == crc:
        try:
            r = [eval(code, globals().setdefault("_knnlet", {}))]
        except Exception as e:
            r = repr(e)
        r = repr(r).encode()
        print("@", _crc(r, crc), r)
