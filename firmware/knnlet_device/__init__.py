"""The board's API. Modules are imported on first use, to save RAM."""

import sys

from . import heap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .model import Model

_has_loaded = False


def load(path: str) -> "Model":
    """Load the model file at `path`. Raise ValueError if it is corrupt or of a newer format."""
    model, learned_path = _load_exported_model(path)
    if learned_path:  # with the loader's RAM free, as it was in the program that saved the rows
        learner = model._get_learner()
        with open(learned_path, "rb") as file:
            learner.load_rows(file)
    return model


def _load_exported_model(path: str) -> "tuple[Model, str | None]":
    global _has_loaded
    # A collection takes a Pico 9 ms, so the first load skips it. Without later ones, what each
    # load leaves would be scattered among the garbage, and split the heap.
    if _has_loaded:
        heap.collect_garbage()
    _has_loaded = True
    from .loading import load_exported_model

    try:
        return load_exported_model(path)
    finally:
        # The collector is conservative: a word that looks like a pointer to one of the module's
        # functions would keep all of them.
        load_exported_model.__globals__.clear()
        sys.modules.pop("knnlet_device.loading", None)
        globals().pop("loading", None)


def serve(model: "Model") -> None:
    """Serve `model`'s predictions over the serial port until Ctrl-C."""
    from .server import serve

    serve(model)


async def serve_async(model: "Model") -> None:
    """As `serve`, in an asyncio task: other tasks run while it waits for input."""
    from .async_server import serve_async

    await serve_async(model)
