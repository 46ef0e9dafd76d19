"""Feature names, and samples that are keyed by them. The host imports `unpack_names`."""

from .file_format import FILL_VALUES, MAX_FEATURES, NAMES, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from .memory_map import MemoryMap


def unpack_names(packed: bytes, feature_count: int) -> "tuple[str, ...]":
    """Return the names in a NAMES section, where a line is a name or a run of numbered names."""
    names: list[str] = []
    try:
        for line in packed.decode().split("\n"):
            if "\t" in line:
                prefix, start, run_length = line.split("\t")
                offsets = range(min(int(run_length), MAX_FEATURES))
                names += [prefix + str(int(start) + offset) for offset in offsets]
            else:
                names.append(line)
            if len(names) > MAX_FEATURES:
                break
    except ValueError:
        names = []
    require(len(names) == feature_count, "invalid feature names")
    return tuple(names)


class NameIndex:
    """Orders named values by column. With `allows_missing`, a sample may have any set of names."""

    def __init__(self, names: "tuple[str, ...]", allows_missing: bool) -> None:
        self.names = names
        self._allows_missing = allows_missing
        self._values: list = [None] * len(names)

    def order_values(self, sample: "Mapping") -> list:
        """Return the values of `sample` in a reused list, with None for an absent name."""
        values, column = self._values, 0
        for name in self.names:
            values[column] = sample.get(name)
            column += 1
        if len(sample) != column or None in values:
            self._check_names(sample)
        return values

    def _check_names(self, sample: "Mapping") -> None:
        for name in sample:
            if not isinstance(name, str):  # ignoring it would make every value missing
                message = "a sample's keys must be str, as in feature_names, got %s."
                raise TypeError(message % repr(name))
        if self._allows_missing:
            return
        for name in self.names:
            if name not in sample:
                raise ValueError("sample has no value for %s. Add it." % repr(name))
        if len(sample) > len(self.names):
            name = min(set(sample) - set(self.names))
            raise ValueError("the model has no feature %s. See feature_names." % repr(name))


def read_name_index(memory: memoryview, memory_map: "MemoryMap") -> NameIndex:
    layout = memory_map.layout
    packed = bytes(layout.get_section(memory[memory_map.file :], NAMES))
    return NameIndex(unpack_names(packed, layout.name_count), FILL_VALUES in layout.sections)
