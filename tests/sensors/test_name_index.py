from unittest.mock import Mock

import pytest

from policies.sensors import name_index
from policies.sensors.name_index import NameIndex

NAMES = ["load_orders", "sales_us", "export_v1", "job_12", "daily_up", "report_a"]


@pytest.mark.parametrize(
    "query", ["load_order", "load_orderss", "laod_orders", "load_ordars", "Load-Orders", "loadorders"]
)
def test_finds_one_typing_error(query):
    assert NameIndex(NAMES).find_misspelled(query) == ["load_orders"]


@pytest.mark.parametrize("query", ["sales_uk", "export_v2", "export_v", "job_121", "report_ab", "lead_order", "zzzz"])
def test_ignores_ids_that_differ_on_purpose(query):
    assert NameIndex(NAMES).find_misspelled(query) == []


@pytest.mark.parametrize(
    ("query", "expected"), [("load_all_orders", "load_orders"), ("old_export_v1", "export_v1"), ("zzzz", None)]
)
def test_finds_the_nearest_of_thousands_with_few_comparisons(monkeypatch, query, expected):
    monkeypatch.setattr(name_index, "find_nearest_name", spy := Mock(wraps=name_index.find_nearest_name))
    assert NameIndex([*NAMES, *(f"table_{index}" for index in range(2000))]).find_nearest(query) == expected
    assert len(spy.call_args.args[1]) <= 12
