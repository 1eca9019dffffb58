from dataclasses import replace

from policies.lint.formatters.at_import import MAX_SHOWN, append_warnings
from policies.model.findings import Finding, Level

FINDING = Finding("never-runs", Level.WARNING, "dag", "join", "dag.py", 7, "Message.", "Change `x`.")


def test_docs_keep_messages_as_text():
    docs = append_warnings(None, [replace(FINDING, message="<b>a_b_c</b> [x](y)\n# `<kept_as_is>`")])
    assert "&#60;b&#62;a&#95;b&#95;c&#60;/b&#62; &#91;x&#93;(y) # `<kept_as_is>`" in docs


def test_docs_are_bounded():
    docs = append_warnings(None, [FINDING] * (MAX_SHOWN + 10))
    assert docs.count("never-runs") == MAX_SHOWN and "the other 10" in docs
