"""Connecting to SQLite or PostgreSQL, and bringing the schema up to date."""

from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session, sessionmaker

from jobstore.settings import Settings
from tilelabel.errors import BadOptionError

Sessions = sessionmaker[Session]

# Of processes that start together, one migrates and the others wait.
_LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(hashtext('tilelabel schema'))"}


def connect(settings: Settings) -> Engine:
    if settings.database_url is None:
        url = URL.create("sqlite", database=str(settings.make_data_dir() / "jobs.sqlite"))
        return create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)
    url = make_url(str(settings.database_url)).set(drivername="postgresql+psycopg")
    timeouts = {"connect_timeout": 5, "tcp_user_timeout": 20_000}  # seconds, and milliseconds
    return create_engine(url, connect_args=timeouts, pool_pre_ping=True, hide_parameters=True)


def migrate(engine: Engine) -> None:
    from alembic import command, config, util  # slow to import, and the processes that run jobs do without

    alembic = config.Config()
    alembic.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    name = engine.url.database
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(_LOCKS[engine.name])
            alembic.attributes["connection"] = connection
            command.upgrade(alembic, "head")
    except DBAPIError as error:
        raise BadOptionError(f"the database {name} cannot be used: {str(error.orig).splitlines()[0]}") from error
    except util.CommandError as error:
        raise BadOptionError(f"the database {name} belongs to a later version of tilelabel: {error}") from error
