"""The code blocks, links and headings of the docs."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CONTRIBUTING.md"]
PAGES += sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*.md"))


def _parse_tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _parse_inline_tokens(page):
    return [child for token in _parse_tokens(page) for child in token.children or ()]


def list_code_blocks(page):
    """The language and the text of each block of code, fenced or indented."""
    return [
        (t.info.strip(), t.content)
        for t in _parse_tokens(page)
        if t.type in ("fence", "code_block")
    ]


def get_file_name(block):
    """The path in the block's first line, if that is a comment such as `# conf/model/flat.yaml`."""
    match = re.match(r"# (\S+\.(?:py|yaml))\n", block)
    return match and match[1]


def list_inline_code(page):
    return [token.content for token in _parse_inline_tokens(page) if token.type == "code_inline"]


def list_links(page):
    targets = (
        token.attrGet("href") or token.attrGet("src") for token in _parse_inline_tokens(page)
    )
    return list(filter(None, targets))


def list_anchors(page):
    """The anchors that GitHub generates from the headings."""
    tokens = _parse_tokens(page)
    titles = [
        "".join(child.content for child in tokens[index + 1].children)
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    ]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
