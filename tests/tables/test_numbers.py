"""Decimal marks and thousands separators."""

import pytest

from knnlet.tables.datasets import load_table


@pytest.mark.parametrize(
    ("text", "decimal", "expected_value"),
    [
        ("a,b,c\n1.234,2,x\n2.345,7,y", None, 1.234),
        ("a;b;c\n1.234;2,5;x\n987;7;y", None, 1234),
        ("a;b;c\n1.234;2;x\n0.987;7;y", None, 1.234),
        ("a;b;c\n1,234;2,5;x\n987;7;y", None, 1.234),
        ('a,b,c\n"1,234",2.5,x\n987,7,y', None, 1234),
        ('a,b,c\n"1,234",2,x\n"1,234,567",7,y', None, 1234),
        ("a;b;c\n\u22121 234,5;2;x\n987;7;y", None, -1234.5),
        ("a;b;c\n1.234;2;x\n987;7;y", ",", 1234),
        ("a;b;c\n1.234;2;x\n987;7;y", ".", 1.234),
    ],
)
def test_decimal_mark_is_detected_or_overridden(text, decimal, expected_value, write_csv):
    assert load_table(write_csv(text), decimal=decimal).X[0, 0] == expected_value
