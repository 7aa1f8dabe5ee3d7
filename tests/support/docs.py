"""The examples in the docs, so that tests can run them."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """The fenced blocks of one language in docs/PAGE, or in a file named from the project's root."""
    name = str(page) if str(page).endswith(".md") else f"{page}.md"
    path = ROOT / "docs" / name if (ROOT / "docs" / name).exists() else ROOT / name
    tokens = MarkdownIt().parse(path.read_text(encoding="utf-8"))
    found = [token.content for token in tokens if token.type == "fence" and token.info.strip() == language]
    assert found, f"{page} has no {language} example"
    return found
