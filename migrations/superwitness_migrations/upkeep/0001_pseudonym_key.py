"""The key from which the pseudonyms of masked ids are made."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001_pseudonym_key"
down_revision = None
grants = {"pseudonym_key": "SELECT"}


def upgrade() -> None:
    table = op.create_table("pseudonym_key", sa.Column("secret", sa.LargeBinary, primary_key=True))
    op.bulk_insert(table, [{"secret": secrets.token_bytes(32)}])
