"""An analyst that holds conversations of three turns, and draws a chart in the last."""

import base64
import struct
import zlib

from superwitness_demo.performance import Agent, Performance

AGENT = Agent(
    "insights",
    "analyst",
    "3.1",
    "openai",
    "gpt-5",
    "You answer questions about the business with SQL.\nShow your figures in a table.",
    ("run_sql", "draw_chart"),
)
TURNS = 3
_MEASURES = ("orders", "returns", "sign-ups", "reviews", "repairs")
_REGIONS = ("North", "South", "East", "West")


def _bar_chart(values: list[int]) -> str:
    """A PNG with a palette of two colours, as a `data:` URL."""
    width, height = 64 * len(values), 120
    rows = b"".join(
        b"\0"
        + b"".join(bytes(12) + bytes([110 * v / max(values) >= height - y]) * 40 + bytes(12) for v in values)
        for y in range(height)
    )
    chunks = (
        b"IHDR" + struct.pack(">2I5B", width, height, 8, 3, 0, 0, 0),
        b"PLTE" + bytes.fromhex("f6f6fa7c7ae6"),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    )
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()


def perform(run: Performance, session: int, turn: int) -> None:
    measure = _MEASURES[session % len(_MEASURES)]
    values = [120 + (session * 53 + index * 197) % 400 for index in range(len(_REGIONS))]
    query = f"SELECT count(*)\nFROM {measure.replace('-', '_')}\nWHERE created_at > now() - interval '7 days'"
    run.good = run.chance.random() < 0.85
    if turn == 0:
        run.hear(f"How many {measure} did we have last week?")
        run.use("run_sql", {"query": query}, [{"count": sum(values)}], "One count will do.", 1.5)
        run.say(f"There were **{sum(values):,}** {measure} in the last seven days.")
    elif turn == 1:
        run.hear(f"Break those {measure} down by region.")
        rows = [{"region": region, "count": value} for region, value in zip(_REGIONS, values, strict=True)]
        run.use("run_sql", {"query": f"{query}\nGROUP BY region"}, rows, seconds=2.5)
        table = "".join(f"\n| {row['region']} | {row['count']} |" for row in rows)
        run.say(f"Here they are by region.\n\n| Region | {measure.capitalize()} |\n|---|--:|{table}")
    else:
        run.hear(f"Chart the {measure} for the weekly report, please.")
        run.use("draw_chart", {"kind": "bar", "values": values}, _bar_chart(values), seconds=0.8)
        run.say(f"Done. {_REGIONS[values.index(max(values))]} leads, with {max(values)} {measure}.")
    run.end()
