"""The definition of a loop and of its parent, on logs small enough to judge by eye."""

import unittest

from truth import Call, loops

IDS = [str(100 + number) for number in range(10)]


def call(name: str, key: str = "0", rows: list[str] | None = None, site: int = 0) -> Call:
    sql = f"SELECT * FROM {name} WHERE id = {key} /*request_id:7*/"
    return Call(name, sql, [[value] for value in rows or []], site, [])


def parents(*calls: Call) -> dict[str, set[str]]:
    return {loop.fingerprint: loop.parents for loop in loops(list(calls))}


class Truth(unittest.TestCase):
    def test_the_parent_returned_the_keys_however_near_another_result_is(self) -> None:
        menu = call("menu", rows=[f"9{key}" for key in IDS])
        found = parents(call("posts", rows=IDS), menu, *(call("author", key) for key in IDS))
        self.assertEqual(found, {"author": {"posts"}})

    def test_calls_from_different_places_are_no_loop(self) -> None:
        lookups = (call("author", key, site=int(key)) for key in IDS)
        self.assertEqual(parents(call("posts", rows=IDS), *lookups), {})

    def test_a_chain_of_lookups_has_the_parent_of_its_first(self) -> None:
        body = ((call("author", key, [f"5{key}"]), call("avatar", f"5{key}")) for key in IDS)
        found = parents(call("posts", rows=IDS), *(one for pair in body for one in pair))
        self.assertEqual(found, {"author": {"posts"}, "avatar": {"posts"}})

    def test_an_inner_loop_has_both_parents(self) -> None:
        calls = [call("posts", rows=IDS)]
        for key in IDS:
            comments = [f"1{key}", f"2{key}"]
            calls += [call("comments", key, comments), *(call("likes", one) for one in comments)]
        self.assertEqual(parents(*calls), {"comments": {"posts"}, "likes": {"posts", "comments"}})

    def test_calls_without_keys_need_a_result_with_as_many_rows(self) -> None:
        same = [call("setting")] * 10
        self.assertEqual(parents(call("posts", rows=IDS), *same), {"setting": {"posts"}})
        self.assertEqual(parents(call("posts", rows=IDS[:7]), *same), {"setting": set()})


if __name__ == "__main__":
    unittest.main()
