"""Model loading for the server, used by main.py at boot and by the host."""

from knnlet_device import heap, load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from knnlet_device.model import Model

STAGING_DIRECTORY = ".knnlet-stage"  # the staging directory of `knnlet flash`


def load_to_serve(path: str) -> "Model":
    """Import all of the server's code, then load the model file at `path` or its staged copy."""
    return heap.call_with_packing(_load_with_server, path)


def _load_with_server(path: str) -> "Model":
    for name in "model_methods", "learner", "server":
        __import__("knnlet_device." + name)
    try:
        return load(path)
    except OSError:  # on FAT, power can fail between deleting the old model and renaming the new
        return load(STAGING_DIRECTORY + "/" + path)
