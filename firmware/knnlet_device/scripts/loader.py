# Loads and serves a model for the host. The model stays loaded between requests.

import gc
import sys

_model = None
_path = None


def load_model(path: str, checksum: int, firmware_directory: str, reserved_bytes: int) -> int:
    # Load path unless it is loaded with this checksum, check that reserved_bytes remain free,
    # and return the loaded checksum. Firmware in firmware_directory precedes the installed one.
    global _model, _path
    if firmware_directory and firmware_directory not in sys.path:
        sys.path.insert(0, firmware_directory)
        for name in list(sys.modules):  # boot.py may have imported the installed firmware
            if name.startswith("knnlet_device"):
                del sys.modules[name]
    # A trial holds some small objects during the load, as a later load's heap differs slightly.
    margin = [bytearray(512) for _ in range(4 if reserved_bytes else 0)]
    from knnlet_device.startup import load_to_serve

    if not _model or path != _path or _model.checksum != checksum:
        _model = None
        gc.collect()
        _model, _path = load_to_serve(path), path
    [bytearray(reserved_bytes // 4) for _ in range(4)]
    margin.clear()
    return _model.checksum


def serve_model() -> None:
    sys.modules["knnlet_device"].serve(_model)
