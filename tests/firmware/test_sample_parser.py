"""The board's sample parser, compared with exact decimal arithmetic."""

import decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnlet_device.sample_parser import parse_sample

DECIMAL_STRINGS = st.from_regex(
    r"[+-]?([0-9]{1,14}\.?[0-9]{0,14}|\.[0-9]{1,14})([eE][+-]?[0-9]{1,2})?", fullmatch=True
)
EDGE_CASES = [
    *("2147483646.5", "2147483647", "2147483647.5", "2147483648", "2147483649", "21474836470"),
    *("0.5", "0.4999999999999999999", "1.5", "2.5", "0", "0e99", "5e-1", "05.", ".5", "1e10"),
    *("4294967296", "18446744073709551617", "0." + "0" * 40 + "7e41", "1e-999", "1e999"),
]
SIGNED_EDGE_CASES = [sign + number for number in EDGE_CASES for sign in ("", "-")]


def encode_units(*decimals):
    return bytes(64 + decimal_count for decimal_count in decimals)


def round_to_int32(number, decimals=0):
    with decimal.localcontext(decimal.Context(prec=100)):
        scaled = decimal.Decimal(number).scaleb(decimals)
        return int(min(max(scaled.to_integral_value(decimal.ROUND_HALF_UP), -(2**31)), 2**31 - 1))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(DECIMAL_STRINGS, st.integers(-30, 30) | st.integers(-2, 4))
def test_value_is_rounded_to_its_unit(number, decimals):
    assert list(parse_sample(number.encode(), encode_units(decimals))) == [
        round_to_int32(number, decimals)
    ]


def test_halves_round_away_from_zero_and_int32_limits_saturate():
    sample = parse_sample(
        ",".join(SIGNED_EDGE_CASES).encode(), encode_units(0) * len(SIGNED_EDGE_CASES)
    )
    assert list(sample) == list(map(round_to_int32, SIGNED_EDGE_CASES))


def test_long_exponent_does_not_overflow():
    text = b"1e99999999999999999999 1e-99999999999999999999 0e99999999999999999999"
    assert list(parse_sample(text, encode_units(0, 0, 0))) == [2**31 - 1, 0, 0]


def test_edge_cases_on_32_bit_board(open_board):
    with open_board({}) as repl:
        repl.exec("from knnlet_device.sample_parser import parse_sample")
        text = ",".join(SIGNED_EDGE_CASES).encode()
        sample = repl.eval(f"list(parse_sample({text!r}, b'@' * {len(SIGNED_EDGE_CASES)}))")
    assert sample == list(map(round_to_int32, SIGNED_EDGE_CASES))


@pytest.mark.parametrize(
    "text",
    ["5.1,3,-2", " 5.1 , 3 ,-2\r\n", "5.1 3  -2", "5.1\t3\t-2", "5.1; 3;-2", "[5.1, +3., -2e0]"],
)
def test_all_separators_and_brackets_are_accepted(text):
    assert list(parse_sample(text.encode(), encode_units(2, 0, 1))) == [510, 3, -20]


@pytest.mark.parametrize(
    "token", ["abc", "nan", "inf", "-", ".", "-.", "e5", "1e", "1e+", "1.2.3", "1-2", "0x1", "１"]
)
def test_non_numeric_token_raises_value_error(token):
    with pytest.raises(ValueError, match="value 2 is not a number"):
        parse_sample(f"1,{token},3".encode(), encode_units(0, 0, 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected 3 values, got 0"),
        ("1,2", "expected 3 values, got 2"),
        ("1,2,3,4,5", "expected 3 values, got 5"),
        (",2,3", "value 1 is empty"),
        ("1, ,3", "value 2 is empty"),
        ("1,2,", "value 3 is empty"),
        ("5,1;3", "decimals with a point"),
        ("1,000 3", "decimals with a point"),
    ],
)
def test_wrong_count_empty_value_or_ambiguous_comma_raises_value_error(text, message):
    with pytest.raises(ValueError, match=message):
        parse_sample(text.encode(), encode_units(0, 0, 0))
