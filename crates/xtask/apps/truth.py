"""The loops of a request, from its query log alone. docs/findings-accuracy.md has the definition.

A line of a log is one request: its `page`, and its `calls` in order. Each call has the `sql` with
its values, the `rows` that came back, a hash of its call stack (`site`) and the innermost of the
application's own frames (`source`).
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

SHORTEST_LOOP = 5
# The share of a loop's calls, or of its keys, that one column must account for.
MOST = 0.8

COMMENT = re.compile(r"/\*.*?\*/")
CONSTANT = re.compile(r""""[^"]*"|'((?:[^']|'')*)'|\b(\d+)\b""")
TRANSACTION_CONTROL = re.compile(r"\s*(BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE)\b")


@dataclass
class Call:
    fingerprint: str
    sql: str
    rows: list[list[str]]
    site: int
    source: list[str]


@dataclass
class Loop:
    fingerprint: str
    # Where its calls are among those of the request.
    positions: list[int]
    parents: set[str] = field(default_factory=set)
    evidence: str = "none"

    def alternates_with(self, other: "Loop") -> bool:
        """Whether each runs between the other's calls, as the statements of one body do."""
        both = sorted(self.positions + other.positions)
        own = [position in self.positions for position in both]
        turns = sum(this != following for this, following in pairwise(own))
        return self is not other and turns >= SHORTEST_LOOP


def loops(calls: list[Call]) -> list[Loop]:
    repeats = defaultdict(list)
    for position, call in enumerate(calls):
        if not TRANSACTION_CONTROL.match(call.sql):
            repeats[call.fingerprint, call.site].append(position)
    found = [Loop(key[0], at) for key, at in repeats.items() if len(at) >= SHORTEST_LOOP]

    for loop in found:
        if parents := sources_of_keys(loop, calls):
            loop.parents, loop.evidence = parents, "keys"
    share_parents(found)
    for loop in found:
        if not loop.parents and (parents := with_as_many_rows(loop, calls)):
            loop.parents, loop.evidence = parents, "row count"
    share_parents(found)
    return found


def sources_of_keys(loop: Loop, calls: list[Call]) -> set[str]:
    """The statements that returned, several at a time, the values in which the calls differ."""
    constants = {position: constants_of(calls[position].sql) for position in loop.positions}
    shared = set.intersection(*constants.values())
    keys = {position: values - shared for position, values in constants.items()}
    all_keys = set().union(*keys.values())

    served: dict[tuple[str, int], set[int]] = defaultdict(set)
    supplied: dict[tuple[str, int], set[str]] = defaultdict(set)
    for position, call in enumerate(calls[: loop.positions[-1]]):
        for index, column in enumerate(zip(*call.rows)):
            values = all_keys.intersection(column)
            if len(values) > 1:
                users = {at for at in loop.positions if at > position and keys[at] & values}
                served[call.fingerprint, index] |= users
                supplied[call.fingerprint, index] |= values
    columns = [column for column in served if len(served[column]) >= MOST * len(keys)]
    best = max((len(supplied[column]) for column in columns), default=0)
    return {column[0] for column in columns if len(supplied[column]) >= MOST * best}


def share_parents(found: list[Loop]) -> None:
    """Gives a loop without keys of its own the parents of the body that it is part of."""
    known = [loop for loop in found if loop.parents]
    for loop in found:
        body = [other for other in known if loop.alternates_with(other)]
        if not loop.parents and body:
            theirs = [other.parents for other in body]
            loop.parents = set.intersection(*theirs) or set.union(*theirs)
            loop.evidence = "same body"
        # An inner loop also runs for the rows of the outer one.
        for outer in body:
            if outer.fingerprint in loop.parents:
                loop.parents = loop.parents | outer.parents


def with_as_many_rows(loop: Loop, calls: list[Call]) -> set[str]:
    """Only for identical calls: keys that no result holds came from somewhere else."""
    if len({COMMENT.sub("", calls[position].sql) for position in loop.positions}) > 1:
        return set()
    earlier = calls[: loop.positions[0]]
    return {call.fingerprint for call in earlier if len(call.rows) == len(loop.positions)}


def constants_of(sql: str) -> set[str]:
    return {text or number for text, number in CONSTANT.findall(COMMENT.sub("", sql))} - {""}
