"""Regression: the weighted mean of the neighbors' values, which replaces the vote."""

from array import array

import micropython
from micropython import const

from . import encoder, file_format, regression_format
from .isqrt import isqrt
from .memory_map import WORD_MASK, MemoryMap
from .pipeline import Pipeline, replace_vote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .model import Model

# Word indices in the params block
_K = const(0)
_ROW_COUNT = const(1)  # of exported rows; higher ranks are learned
_TARGET_COUNT = const(2)
_POWER = const(3)
_SOFTNESS = const(4)
_CODE_ZERO = const(5)
_WORD_MASK = const(6)
_WEIGHTS = const(7)  # k words, then a base and a gain per target

# A neighbor entry: two words, with the rank above the tag's class byte
_DISTANCE = const(0)
_TAG = const(1)
_ENTRY_SIZE = const(8)
_CLASS_BITS = const(8)

_WEIGHT_BITS = const(14)  # the nearest neighbor's weight is 1 << _WEIGHT_BITS
_SOFTNESS_BITS = const(8)
_LIMB_BITS = const(10)  # a 20-bit value is summed in two halves
_LIMB_MASK = const(1023)
_VALUE_MASK = const((1 << 20) - 1)
_RESIDUAL_MASK = const((1 << 30) - 1)


def attach_regressor(model: "Model") -> None:
    """Add the members of a regression model to `model`."""
    pipeline = model._pipeline
    model.regressor = regressor = Regressor(pipeline.memory, pipeline.memory_map, pipeline)
    model.predict_values, model.output_decimals = regressor.predict_values, regressor.decimals


class Regressor:
    """Makes `pipeline.predict` return `outputs`, an array("i") of one raw value per target."""

    def __init__(self, memory: memoryview, memory_map: MemoryMap, pipeline: "Pipeline") -> None:
        self._layout = layout = memory_map.layout
        header, records, codes = regression_format.read_section(layout, memory[memory_map.file :])
        power, trend_shift, softness = header
        self._predict = pipeline.predict
        self.outputs = array("i", [0] * len(records))
        self.bases, self.gains, self.decimals = zip(*records)
        params = [layout.k, layout.row_count, len(records), power, softness]
        params += [regression_format.CODE_ZERO, WORD_MASK] + [0] * layout.k
        for base, gain, _ in records:
            params += base & WORD_MASK, gain
        self._params = array("I", params)
        self.trends = memory[memory_map.trends :]  # int32 per target; all 0 with no trend
        trend_stage = 0
        if file_format.TREND in layout.sections:
            trend_stage = encoder.build_product(
                memory, memory_map, file_format.TREND, (len(records), layout.feature_count),
                regression_format.TREND_WIDTH, trend_shift, memory_map.scaled, memory_map.trends,
            )  # fmt: skip
        self._context: list[Any] = [
            isqrt, encoder.run_stages, memory, trend_stage, self._params, codes, self.trends,
            self.outputs, None,
        ]  # fmt: skip
        replace_vote(pipeline, _bind_average(self._context))

    def attach_rows(self, rows: "Any") -> None:
        """Read the values of learned neighbors from `rows`, a RegressionRows."""
        self._context[-1] = rows

    def get_shares(self) -> list[int]:
        """Return each neighbor's share of the last mean, out of 10,000."""
        weights = self._params[_WEIGHTS : _WEIGHTS + self._layout.k]
        total = sum(weights)
        return [weight * file_format.SHARE_TOTAL // total for weight in weights]

    def predict_values(self, sample: "Any") -> list[float]:
        """Return the outputs for `sample` in the table's units."""
        return [raw / 10**digits for raw, digits in zip(self._predict(sample), self.decimals)]

    def format_outputs(self) -> str:
        """Return the last outputs in the table's units, exactly and separated by commas."""
        return ",".join(map(regression_format.format_value, self.outputs, self.decimals))


def _bind_average(context: list) -> "Any":
    """Return `average_neighbors` as a closure over one list, as name lookups are slow."""

    @micropython.viper
    def average_neighbors(_, neighbor: ptr32):  # noqa: ANN001, ANN202
        """Return the outputs for the k sorted entries at `neighbor`."""
        (
            compute_root, run_stages, memory, trend_stage, params_array, codes, trends,
            outputs, learned_rows,
        ) = context  # fmt: skip
        params = ptr32(params_array)
        first_neighbor = neighbor
        end_address = int(neighbor) + _ENTRY_SIZE * params[_K]
        if trend_stage:
            run_stages(memory, trend_stage, memory)

        # 1. Scale the farthest distance to 30 bits. With the offset, every distance is below 2**31.
        max_distance = ptr32(end_address - _ENTRY_SIZE)[_DISTANCE]
        right_shift = max_distance >> 30
        max_distance >>= right_shift
        left_shift = 0
        if max_distance:
            while not max_distance << left_shift >> 26:
                left_shift += 4
            while not max_distance << left_shift >> 29:
                left_shift += 1
        offset = (max_distance << left_shift >> _SOFTNESS_BITS) * params[_SOFTNESS]

        # 2. A weight is (nearest root / root) ** power, so an exact match gives other rows 0.
        weight_ptr = ptr32(int(params) + 4 * _WEIGHTS)
        min_root = -1
        total_weight = 0  # below 2**20, as k < 64
        while int(neighbor) ^ end_address:
            weight = 1 << _WEIGHT_BITS
            remaining_count = params[_POWER]
            if remaining_count:
                root = (neighbor[_DISTANCE] >> right_shift << left_shift) + offset
                root = int(compute_root(root >> 1, root & 1)) if root else 0
                if min_root < 0:
                    min_root = root
                if root > min_root:
                    ratio = (min_root << _WEIGHT_BITS) // root
                    while remaining_count:
                        weight = weight * ratio >> _WEIGHT_BITS
                        remaining_count -= 1
            weight_ptr[0] = weight
            total_weight += weight
            weight_ptr = ptr32(int(weight_ptr) + 4)
            neighbor = ptr32(int(neighbor) + _ENTRY_SIZE)

        # 3. Average each target. A sum of 10-bit halves times weights is below 2**30.
        record = weight_ptr
        target_count = params[_TARGET_COUNT]
        codes_address = int(ptr16(codes))
        trend_ptr = ptr32(trends)
        output_ptr = ptr32(outputs)
        for target in range(target_count):
            gain = record[1]
            high_sum = 0
            low_sum = total_weight >> 1  # rounds to nearest
            neighbor = first_neighbor
            weight_ptr = ptr32(int(params) + 4 * _WEIGHTS)
            while int(neighbor) ^ end_address:
                rank = neighbor[_TAG] >> _CLASS_BITS
                if rank < params[_ROW_COUNT]:
                    value = ptr16(codes_address + 2 * (rank * target_count + target))[0]
                    value += params[_CODE_ZERO]
                else:
                    rank -= params[_ROW_COUNT]
                    address = int(learned_rows.get_residuals_offset(rank)) + 4 * target
                    address += int(ptr8(learned_rows.get_block(rank)))
                    value = (ptr32(address)[0] & _RESIDUAL_MASK) + (gain >> 1)
                    value = value // gain & _VALUE_MASK
                high_sum += (value >> _LIMB_BITS) * weight_ptr[0]
                low_sum += (value & _LIMB_MASK) * weight_ptr[0]
                weight_ptr = ptr32(int(weight_ptr) + 4)
                neighbor = ptr32(int(neighbor) + _ENTRY_SIZE)
            value = high_sum // total_weight
            low_sum += high_sum - value * total_weight << _LIMB_BITS
            value = (value << _LIMB_BITS) + low_sum // total_weight
            # The exporter bounds the true sum to int32.
            output_ptr[0] = value * gain + record[0] + trend_ptr[0] & params[_WORD_MASK]
            record = ptr32(int(record) + 8)
            trend_ptr = ptr32(int(trend_ptr) + 4)
            output_ptr = ptr32(int(output_ptr) + 4)
        return outputs

    return average_neighbors
