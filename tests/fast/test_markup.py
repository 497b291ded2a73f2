"""Markdown as the page receives it."""

import json

from hypothesis import given
from hypothesis import strategies as st

from skilltrial.reports.page.markup import MAX_DEPTH, markdown


def depth(nodes):
    return max((1 + depth(node[2:]) for node in nodes if isinstance(node, list)), default=0)


def test_markdown_becomes_a_tree_in_which_html_is_text():
    assert markdown("## Totals\n\n<b>a</b> [b](https://x.test)\n\n```py title\nc\n```") == [
        ["Heading", 2, "Totals"],
        ["Paragraph", None, "<b>", "a", "</b>", " ", ["Link", "https://x.test", "b"]],
        ["CodeBlock", "py", "c\n"],
    ]


def test_deep_nesting_is_flattened_and_loses_no_text():
    tree = markdown("> " * 5000 + "deep")
    assert depth(tree) == MAX_DEPTH
    assert '"deep"' in json.dumps(tree)


@given(st.lists(st.sampled_from([*"#>*_-|`~[]()!<\\ \n", "1.", "[x]", "```", "---", "a"])).map("".join))
def test_any_text_gives_a_tree_that_json_can_hold(text):
    tree = markdown(text)
    assert json.loads(json.dumps(tree)) == tree
