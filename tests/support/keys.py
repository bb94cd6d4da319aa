"""API keys for a service under test."""

from itertools import count

from jobstore.settings import Settings
from jobstore.store import migrated_store

_user_numbers = count()


def new_key(data_dir):
    """The key of a new user, who has no jobs yet."""
    with migrated_store(Settings(data_dir=data_dir)) as store:
        return store.keys.create(f"user{next(_user_numbers)}")
