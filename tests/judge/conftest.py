import pytest

from support.judge import FakeJudge
from tracegrade.evaluators.judge import endpoint


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(endpoint, "FIRST_WAIT", 0.001)
    with FakeJudge() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server
