import pytest

from policies.model.formatting import format_command, format_count, format_ids, format_suggestion


@pytest.mark.parametrize(
    ("name", "expected"), [("laod", " Did you mean `load`?"), ("EXTRACT", " Did you mean `extract`?"), ("zzzz", "")]
)
def test_suggests_only_a_similar_name(name, expected):
    assert format_suggestion(name, ["extract", "load"]) == expected


def test_counts_and_lists():
    assert [format_count(count, "task") for count in (0, 1, 1200)] == ["0 tasks", "1 task", "1,200 tasks"]
    assert format_ids(["a", "b", "c"], limit=2) == "`a`, `b` and 1 more"


def test_a_command_keeps_ids_as_arguments():
    assert format_command("why", ["-dag", "a b"], map_index=2) == "skipguard why --map-index 2 -- -dag 'a b'"
