"""Webhook messages, waiting and sent."""

from collections.abc import Sequence

from tracegrade.store.database import Store


def add(store: Store, key: str, text: str) -> None:
    """A key that was sent stays sent, since the row with the highest `sent` wins."""
    store.insert("announcements", [{"key": key, "text": text, "sent": 0}])


def known(store: Store, keys: Sequence[str]) -> set[str]:
    rows = store.query("SELECT key FROM announcements WHERE key IN {keys:Array(String)}", keys=list(keys))
    return {row["key"] for row in rows}


def unsent(store: Store) -> dict[str, str]:
    """After a day a message is no longer news."""
    rows = store.query(
        "SELECT key, text FROM announcements FINAL WHERE NOT sent AND at > now() - INTERVAL 1 DAY ORDER BY at"
    )
    return {row["key"]: row["text"] for row in rows}


def mark_sent(store: Store, key: str) -> None:
    store.insert("announcements", [{"key": key, "text": "", "sent": 1}])
