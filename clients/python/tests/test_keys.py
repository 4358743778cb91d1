"""The vectors that every reader passes, and Python's own types against the same files."""

import json
from collections import namedtuple
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from ipaddress import ip_address, ip_interface, ip_network
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest

import naysayer
from support import VECTORS

Attach = Callable[[str], naysayer.Guard]
CASES = json.loads((VECTORS / "vectors.json").read_text())
ID = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
Flag = namedtuple("Flag", ["id", "flag"])


class Number(IntEnum):
    SEVEN = 7
    EIGHT = 8


class Name(StrEnum):
    ANN = "Ann"


class Plain(Enum):
    ANN = "Ann"
    BOB = "Bob"


class Markup(str):
    def __str__(self) -> str:
        return "something else"


class Seven:
    def __index__(self) -> int:
        return 7


def spellings(parts: list[Any]) -> list[Any]:
    key = tuple(bytes.fromhex(part["hex"]) if isinstance(part, dict) else part for part in parts)
    return [key, *key] if len(key) == 1 else [key]


def check(guard: naysayer.Guard, maybe: list[Any], absent: list[Any], error: list[Any]) -> None:
    expected = [True] * len(maybe) + [False] * len(absent)
    # The first "absent" of each second takes a slower path.
    for _ in range(2):
        assert [guard.may_exist(key) for key in maybe + absent] == expected
    assert guard.may_exist_many(maybe + absent) == expected
    assert guard.may_exist_many(iter(maybe + absent)) == expected
    for key in error:
        with pytest.raises(naysayer.BadKeyError):
            guard.may_exist(key)
        with pytest.raises(naysayer.BadKeyError):
            guard.may_exist_many([*maybe, key])


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_shared_vectors(vector: Attach, case: dict[str, Any]) -> None:
    maybe, absent, error = (
        [key for parts in case[answer] for key in spellings(parts)]
        for answer in ["maybe", "absent", "error"]
    )
    check(vector(case["name"]), maybe, absent, error)


TYPED: dict[str, tuple[list[Any], list[Any], list[Any]]] = {
    "integer": (
        [Number.SEVEN, Seven(), Decimal(7), False],
        [Number.EIGHT],
        [2**63, -(2**63) - 1, 7.0, None, [7], ((7,),), Decimal("7.5"), ID, 10**100_000],
    ),
    "text": (
        [Name.ANN, Plain.ANN, Markup("Ann"), bytearray(b"Ann"), memoryview(b"Ann")],
        [Plain.BOB, "\ud800", "Ann\0", 2**70],
        [ID, date(2024, 2, 29), Decimal(7), ip_address("::1"), None, 1.5, "x" * 65_536],
    ),
    "blob": ([bytearray(b"ab")], [b"x" * 65_535], [2**70, ID]),
    "uuid": ([ID, (ID,)], [UUID(int=0), UUID(int=2**128 - 1)], [10**31, date(2024, 2, 29)]),
    "boolean": ([Flag(1, True)], [Flag(1, False)], [(1, None), (1, True, None)]),
    "date": (
        [date(2024, 2, 29), date(99, 12, 31)],
        [date(2024, 3, 1)],
        [datetime(2024, 2, 29, tzinfo=UTC)],
    ),
    "decimal": (
        [Decimal("1E+2"), Decimal("-5E-1"), Decimal("7.00"), Decimal("-0"), Decimal("NaN")],
        [10**5000, -(2**64), Decimal("Infinity"), Decimal("7.0000000000000000000000000000001")],
        [7.0, Decimal("1E+999999999"), Decimal("1E-999999999")],
    ),
    "ip-address": (
        [ip_address("10.0.0.1"), ip_address("::ffff:1.2.3.4"), ip_network("10.0.0.0/8")]
        + [ip_interface("2001:db8::1/64"), ip_interface("10.0.0.1/32")],
        [ip_address("2001:db8::1")],
        [ip_address("fe80::1%eth0")],
    ),
    "several-parts": ([("ab", 17, b"c", ID, "d|e")], [("ab", Number.SEVEN, b"c", ID, "d|e")], []),
}


@pytest.mark.parametrize("name", TYPED)
def test_python_types(vector: Attach, name: str) -> None:
    check(vector(name), *TYPED[name])


def test_errors_name_the_cause(vector: Attach) -> None:
    guard = vector("boolean")
    for key, cause in [
        (1, "no part for the column flag"),
        (("x", True), "column id is not a 64-bit integer"),
        ((1, None), "not NoneType"),
        ((ID, True), "column id is of type integer, which this UUID does not fit"),
    ]:
        with pytest.raises(naysayer.BadKeyError, match=cause):
            guard.may_exist(key)  # type: ignore[arg-type]
        with pytest.raises(naysayer.BadKeyError, match=rf"^keys\[1\]: .*{cause}"):
            guard.may_exist_many([(1, True), key, None])  # type: ignore[list-item]


def test_text_is_not_taken_for_its_characters(vector: Attach) -> None:
    guard = vector("text")
    for call in [guard.may_exist_many, guard.exists_many, guard.get_many]:
        with pytest.raises(TypeError, match="iterable of keys"):
            call("Ann")


def test_no_key_is_wrong_until_the_format_is_known(tmp_path: Path) -> None:
    guard = naysayer.attach(tmp_path, "missing")
    keys: list[Any] = [7, None, 1.5, ID, ()]
    assert all(map(guard.may_exist, keys))
    assert guard.may_exist_many(keys) == [True] * len(keys)


def test_a_conversion_may_look_keys_up(vector: Attach) -> None:
    guard = vector("integer")

    class Nested:
        def __index__(self) -> int:
            return 8 if guard.may_exist(8) else 7

    assert guard.may_exist(Nested())
    keys: list[naysayer.Key] = [7, 8, Nested()]
    assert guard.may_exist_many(filter(guard.may_exist, keys)) == [True, True]
