import pytest
import yaml

from dsvm import InputError
from dsvm.jobs.yaml_text import parse_yaml, to_yaml


def test_values_are_what_they_look_like():
    found = parse_yaml("[1e-3, 010, 1_000, no, 2024-01-31, 12:30, '=', =, ~]", "text")
    assert found == [0.001, 10, 1000, "no", "2024-01-31", "12:30", "=", "=", None]


def test_a_merge_may_be_overridden_but_no_key_repeated():
    shared = "a: &a {x: 1}\nb: &b {<<: *a, x: 2}\n"
    assert parse_yaml(shared + "c: {<<: *b}", "text")["c"] == {"x": 2}
    with pytest.raises(InputError, match="line 3: the key 'y' comes twice$"):
        parse_yaml(shared + "c: {<<: *a, y: secret, y: other}", "text")


def test_what_is_written_reads_alike_in_both_versions_of_yaml():
    words = ["no", "on", "1e-3", "08", "0o7", "12:30", "2024-01-31", "", "null", "é: #", "a\nb"]
    value = {"z": words, "a": [1e-5, 1e22, 0.5, float("inf"), 7, None, True], "weights": {"yes": 2, 1: 3}}
    text = to_yaml(value)
    assert parse_yaml(text, "text") == yaml.safe_load(text) == value and text.startswith("z:")
