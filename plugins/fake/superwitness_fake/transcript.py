"""What the made-up attempt said and did."""

from typing import Any

from superwitness.plugin.sources import Passage

SESSION = "acps_01"
MAX_TEXT_BYTES = 16 * 1024
_CHANGELOG = "## 0.4\n" + "".join(f"- change {n}: a line of the development changelog\n" for n in range(1200))
_PROMPT = (
    "Draft the notes for version 0.4 from CHANGELOG.md. Registry key: [redacted:anthropic-key]. "
    "Header: Authorization: Bearer [redacted:authorization]."
)


def _call(id: str, seq: int, title: str, kind: str, status: str, input: Any, text: Any) -> dict[str, Any]:
    return {
        "kind": "tool_call",
        "id": id,
        "seq_from": seq,
        "seq_to": seq + 1,
        "title": title,
        "tool_kind": kind,
        "status": status,
        "input": input,
        "output": {"content": [{"type": "text", "text": text}], "raw": None},
    }


def _said(kind: str, seq: int, text: str) -> dict[str, Any]:
    return {"kind": kind, "seq_from": seq, "seq_to": seq, "text": text}


def _items(*, whole: bool) -> list[dict[str, Any]]:
    cut = {"truncated": True, "bytes": len(_CHANGELOG), "head": _CHANGELOG[:MAX_TEXT_BYTES]}
    changelog, write = _CHANGELOG if whole else cut, "Write release-note.md"
    draft = {"path": "release-note.md", "content": "# 0.4\n\nA draft of the notes."}
    items = [
        {"kind": "prompt", "seq": 1, "text": _PROMPT, "images": [], "redactions": 2},
        _said("reasoning", 2, "The entries are in the changelog; read it before writing."),
        _call("tc_01", 3, "Read CHANGELOG.md", "read", "completed", {"path": "CHANGELOG.md"}, changelog),
        {
            "kind": "permission",
            "seq": 5,
            "answer_seq": 6,
            "tool_call_id": "tc_02",
            "title": write,
            "options": [
                {"optionId": "allow_once", "name": "Allow once", "kind": "allow_once"},
                {"optionId": "reject_once", "name": "Reject", "kind": "reject_once"},
            ],
            "outcome": "selected:allow_once",
        },
        _call("tc_02", 7, write, "edit", "failed", draft, "permission denied: release-note.md is read-only"),
        _said("message", 9, "I could not write the notes: release-note.md is read-only."),
    ]
    return [item | {"redactions": item.get("redactions", 0)} for item in items]


def _first(item: dict[str, Any]) -> int:
    return int(item.get("seq") or item["seq_from"])


def _last(item: dict[str, Any]) -> int:
    return int(item.get("answer_seq") or item.get("seq") or item["seq_to"])


def read(passage: Passage) -> dict[str, Any] | None:
    if passage.item is not None:
        found = (item for item in _items(whole=True) if _first(item) == passage.item)
        return next(({"session_id": SESSION, "item": item} for item in found), None)
    first, last = passage.seq_from or 1, passage.seq_to or 9
    items = [
        item | {"partial": True} if _first(item) < first else item
        for item in _items(whole=False)
        if _first(item) <= last and _last(item) >= first
    ]
    return {
        "session_id": SESSION,
        "seq_from": first,
        "seq_to": last,
        "items": items,
        "next_cursor": None,
        "redactions": sum(item["redactions"] for item in items),
        "truncated_fields": sum(item.get("id") == "tc_01" for item in items),
    }
