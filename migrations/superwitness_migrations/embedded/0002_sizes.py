"""Lets the size of a stream's chunks be read from their index, without touching the data."""

from alembic import op

revision = "0002_sizes"
down_revision = "0001_chunks"


def upgrade() -> None:
    op.create_index("telemetry_chunks_size_idx", "telemetry_chunks", ["stream", "signal", "size"])
    op.drop_index("ix_telemetry_chunks_stream", "telemetry_chunks")
