# Access to the models of an interrupted program, before a soft reset discards their learned rows.

import binascii
import sys

_models: list = []


def find_models() -> list:
    # Return (path, learned row count) for each model that may have unsaved rows.
    module = sys.modules["knnlet_device.model"]
    # Globals cover firmware 0.1.0, which tracks no rows, and a file that was loaded twice.
    candidates = list(getattr(module, "unsaved_models", {}).values())
    candidates += list(__import__("__main__").__dict__.values())
    # The loader's model has rows only from a transaction that the host did not finish.
    loader_model = globals().get("_model")
    for model in candidates:
        is_program_model = isinstance(model, module.Model) and model is not loader_model
        is_unsaved = is_program_model and getattr(model, "has_unsaved_rows", True)
        if is_unsaved and model.n_learned and model not in _models:
            _models.append(model)
    return [(model._path, model.n_learned) for model in _models]


def save_model(index: int) -> None:
    _models[index].save()


def read_model(index: int, offset: int, size: int) -> bytes:
    # Return base64 of up to size bytes, from offset, of the file that save_model would write.
    content = b""
    for chunk in _models[index].iterate_file_chunks():
        content += bytes(chunk[offset : offset + size - len(content)])
        offset = max(0, offset - len(chunk))
    return binascii.b2a_base64(content)
