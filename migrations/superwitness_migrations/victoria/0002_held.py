"""Forwarded records are held until Victoria is seen to have them, so a mark no longer waits for its batch."""

import sqlalchemy as sa
from alembic import op

from superwitness.store.columns import UtcTime

revision = "0002_held"
down_revision = "0001_marks"
grants = {"victoria_held": "SELECT, INSERT, DELETE", "victoria_filed": "SELECT, INSERT, UPDATE"}


def upgrade() -> None:
    for column in ("batch", "records", "earliest_ns"):
        op.drop_column("victoria_marks", column)
    op.create_table(
        "victoria_held",
        sa.Column("stream", sa.Text, primary_key=True),
        sa.Column("batch", sa.Text, primary_key=True),
        sa.Column("signal", sa.Text, nullable=False),
        sa.Column("sent_at", UtcTime, nullable=False),
        sa.Column("earliest_ns", sa.BigInteger, nullable=False),
        sa.Column("latest_ns", sa.BigInteger, nullable=False),
        sa.Column("records", sa.Integer, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "victoria_filed",
        sa.Column("stream", sa.Text, primary_key=True),
        sa.Column("signal", sa.Text, primary_key=True),
        sa.Column("earliest_ns", sa.BigInteger, nullable=False),
        sa.Column("latest_ns", sa.BigInteger, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE victoria_held ALTER data SET STORAGE EXTERNAL")  # It is compressed already.
