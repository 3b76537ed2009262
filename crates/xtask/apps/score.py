"""Prints the precision and recall of a binary's N+1 findings on recorded traffic.

Usage: score.py BINARY FOLDER, where the folder has an application's `NAME.jsonl` and `NAME.pcap`.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import truth

LONG_LOOP = 10
# What to blank in the capture, so that all three are the same traffic with the same pauses.
COMMENTS = {
    "request ids": rb"(?!)",
    "route tags": rb",traceparent='[0-9a-f-]+'|,request_id:[0-9a-f-]+",
    "no comments": rb"/\*(?:app_name|controller|db_driver)[=:][ -~]*?\*/",
}


@dataclass
class Occurrence:
    loop: truth.Loop
    page: str
    source: list[str]

    def __str__(self) -> str:
        calls, evidence = len(self.loop.positions), self.loop.evidence
        return f"{calls} calls in {self.page[:80]} from {self.source[0]} (evidence: {evidence})"


class Recording:
    def __init__(self, binary: str, log: Path) -> None:
        self.binary = binary
        self.capture = log.with_suffix(".pcap").read_bytes()
        self.requests = [json.loads(line) for line in log.read_text().splitlines()]
        texts = list({text_of(call) for request in self.requests for call in request["calls"]})
        lines = self.pgtally("\n;".join(texts).encode(), "normalize", "--json").splitlines()
        statements = dict(zip(texts, map(json.loads, lines), strict=True))
        self.queries = {one["fingerprint"]: one["query"] for one in statements.values()}

        self.loops: dict[str, list[Occurrence]] = defaultdict(list)
        for request in self.requests:
            calls = [
                truth.Call(statements[text_of(call)]["fingerprint"], **call)
                for call in request["calls"]
            ]
            for loop in truth.loops(calls):
                source = calls[loop.positions[0]].source or ["the framework"]
                self.loops[loop.fingerprint].append(Occurrence(loop, request["page"], source))

    def findings(self, blank: bytes) -> list[Any]:
        capture = re.sub(blank, lambda found: b" " * len(found[0]), self.capture)
        report = self.pgtally(capture, "report", "-", "--json", "--port", self.port())
        return [one for one in json.loads(report)["findings"] if one["kind"] == "n_plus_one"]

    def port(self) -> str:
        """The first packet is a client's SYN, in pcap's, Ethernet's and IPv4's headers."""
        destination = 24 + 16 + 14 + 20 + 2
        return str(int.from_bytes(self.capture[destination : destination + 2]))

    def pgtally(self, stdin: bytes, *arguments: str) -> str:
        return subprocess.check_output([self.binary, *arguments], input=stdin).decode()

    def parents(self, fingerprint: str) -> set[str]:
        return {parent for one in self.loops.get(fingerprint, []) for parent in one.loop.parents}

    def long_loops(self) -> dict[str, Occurrence]:
        """Each statement's longest loop, if it is long; one with a parent is preferred."""
        longest = {}
        for fingerprint, all_of_it in self.loops.items():
            if long := [one for one in all_of_it if len(one.loop.positions) >= LONG_LOOP]:
                long.sort(key=lambda one: (bool(one.loop.parents), len(one.loop.positions)))
                longest[fingerprint] = long[-1]
        return longest

    def bodies(self) -> dict[tuple[str, frozenset[str]], set[str]]:
        """The statements of long loops, by their page and parents."""
        bodies = defaultdict(set)
        for fingerprint, all_of_it in self.loops.items():
            for one in all_of_it:
                if one.loop.parents and len(one.loop.positions) >= LONG_LOOP:
                    path = re.sub(r"\d+", "N", one.page.partition("?")[0])
                    bodies[path, frozenset(one.loop.parents)].add(fingerprint)
        return bodies

    def describe(self, fingerprint: str) -> str:
        query = self.queries.get(fingerprint, "(not in the log)").replace('"', "")
        query = re.sub(r"^SELECT (?:(?! FROM ).){40,}", "SELECT …", query)
        return f"{fingerprint} {query[:170]}"


def text_of(call: Any) -> str:
    return truth.COMMENT.sub("", call["sql"])


def score(recording: Recording, findings: list[Any]) -> list[str]:
    """Prints each error, and returns the figures of the table's row."""
    true = 0
    named: dict[str, set[str]] = defaultdict(set)
    for finding in findings:
        fingerprint, parent = finding["fingerprint"], finding["parent_fingerprint"]
        body = [statement["fingerprint"] for statement in finding.get("body", [])]
        for statement in [fingerprint, *body]:
            named[statement].add(parent)
        for statement in body:
            if statement not in recording.loops:
                print(f"In the body of {fingerprint}, but no loop: {recording.describe(statement)}")
        if parent in recording.parents(fingerprint):
            true += 1
            continue
        fault = "Wrong parent" if fingerprint in recording.loops else "No loop"
        print(f"{fault}: {recording.describe(fingerprint)}")
        print(f"    named parent: {recording.describe(parent)}")
        for occurrence in recording.loops.get(fingerprint, [])[:1]:
            print(f"    {occurrence}")
        for parent in sorted(recording.parents(fingerprint)):
            print(f"    true parent: {recording.describe(parent)}")

    long_loops = recording.long_loops()
    wanted = {fingerprint: one for fingerprint, one in long_loops.items() if one.loop.parents}
    for fingerprint, occurrence in wanted.items():
        if fingerprint not in named:
            print(f"Missed: {recording.describe(fingerprint)}\n    {occurrence}")
            for parent in sorted(occurrence.loop.parents):
                print(f"    true parent: {recording.describe(parent)}")
    found = wanted.keys() & named.keys()
    bodies = recording.bodies()
    bodies_found = 0
    for (path, parents), statements in bodies.items():
        if any(named.get(statement, set()) & parents for statement in statements):
            bodies_found += 1
        else:
            print(f"No finding with the right parent in {path} for {' '.join(sorted(statements))}")
            print(f"    true parents: {' '.join(sorted(parents))}")
    return [
        share(true, len(findings)),
        share(len(found), len(wanted)),
        share(len(long_loops.keys() & named.keys()), len(long_loops)),
        share(bodies_found, len(bodies)),
    ]


def share(part: int, whole: int) -> str:
    return f"{part / whole:.2f} ({part}/{whole})" if whole else "none"


def main(binary: str, folder: Path) -> None:
    figures = ["precision", "recall", "with parentless", "by page and parent"]
    table = [["application", "comments", *figures]]
    logs = sorted(folder.glob("*.jsonl"))
    if not logs:
        raise SystemExit(f"{folder} has no recording: run `cargo xtask apps` without --rescore")
    for log in logs:
        recording = Recording(binary, log)
        calls = sum(len(request["calls"]) for request in recording.requests)
        for comments, blank in COMMENTS.items():
            print(f"\n## {log.stem}, {comments}: {len(recording.requests)} requests, {calls} calls")
            table.append([log.stem, comments, *score(recording, recording.findings(blank))])
    print(f"\n## {folder.name}")
    for row in table:
        print("".join(cell.ljust(17) for cell in row).rstrip())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
