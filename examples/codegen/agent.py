"""A coding agent whose model is scripted, so that the example needs no key. One answer has a real bug."""

import tracegrade

SOLUTIONS = {
    "slugify": """
import re

def slugify(title):
    return "-".join(re.findall(r"\\w+", title.lower()))
""",
    "merge_intervals": """
def merge_intervals(intervals):
    merged = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged
""",
    "median": """
def median(values):
    return sorted(values)[len(values) // 2]
""",
}

tracegrade.setup("codegen")


@tracegrade.model("scripted")
def complete(prompt: str) -> str:
    """Call your own model here."""
    code = next(code for name, code in SOLUTIONS.items() if name in prompt)
    return f"Here it is:\n\n```python{code}```"


@tracegrade.agent("coder")
def solve(prompt: str) -> str:
    return complete(prompt)
