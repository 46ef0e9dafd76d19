"""The exceptions that knnlet raises. Each message is one line: the cause, then the remedy."""


class InputError(ValueError):
    """An invalid table, sample, option or model."""


class ModelFileError(InputError):
    """A model file that is truncated, corrupt or in an unsupported format."""


class BoardError(RuntimeError):
    """A failure of a board or of the serial connection to it."""
