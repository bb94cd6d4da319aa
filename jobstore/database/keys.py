"""API keys. Jobs belong to a key's name, so they outlive a change of its secret."""

import hashlib
import re
import secrets

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from jobstore.database.connection import Sessions
from jobstore.database.rows import NO_KEY, JobRow, KeyRow, UploadRow
from tilelabel.errors import BadOptionError


class KeyTable:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def create(self, name: str) -> str:
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise BadOptionError("a key's name takes 1 to 64 letters, digits and any of . _ @ -")
        secret = _new_secret()
        try:
            with self._sessions.begin() as session:
                session.add(KeyRow(name=name, digest=_digest(secret)))
                for table in (JobRow, UploadRow):  # from before the first key: nobody could reach them otherwise
                    session.execute(update(table).where(table.owner == NO_KEY).values(owner=name))
        except IntegrityError:
            raise BadOptionError(f"a key named {name!r} exists: `keys rotate` gives it a new secret") from None
        return secret

    def rotate(self, name: str) -> str:
        secret = _new_secret()
        self._set_digest(name, _digest(secret))
        return secret

    def revoke(self, name: str) -> None:
        self._set_digest(name, None)

    def all(self) -> list[KeyRow]:
        with self._sessions() as session:
            return list(session.scalars(select(KeyRow).order_by(KeyRow.name)))

    def any_made(self) -> bool:
        """Revoked ones count, so that revoking the last key does not open the service."""
        with self._sessions() as session:
            return session.scalar(select(KeyRow.name).limit(1)) is not None

    def name_of(self, secret: str) -> str | None:
        with self._sessions() as session:
            return session.scalar(select(KeyRow.name).where(KeyRow.digest == _digest(secret)))

    def _set_digest(self, name: str, digest: str | None) -> None:
        change = update(KeyRow).where(KeyRow.name == name).values(digest=digest).returning(KeyRow.name)
        with self._sessions.begin() as session:
            if session.scalar(change) is None:
                raise BadOptionError(f"there is no key named {name!r}")


def _new_secret() -> str:
    return f"tl_{secrets.token_urlsafe(32)}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()  # 256 random bits need no slow hash
