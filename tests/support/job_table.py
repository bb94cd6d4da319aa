"""Rows written straight into a job store's database, without a service."""

from sqlalchemy import update

from jobstore.database.rows import JobRow


def add_job(store, job_id="job", work=0, owner="", **columns):
    return store.jobs.add(JobRow(id=job_id, owner=owner, filename="tile.laz", options={}, work=work, **columns))


def change_all(store, table, **values):
    """Set these columns in every row of the table."""
    with store.sessions.begin() as session:
        session.execute(update(table).values(**values))
