"""Real Redis, PostgreSQL and MinIO on loopback. `python -m tests.support.backends` starts them, and prints settings."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
import redis

from tests.support.servers import free_port, variables, wait_for

BUCKET, USER, PASSWORD = "survey", "tilelabel", "only-for-tests"
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
UNPRIVILEGED = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root


def program(name):
    return shutil.which(name, path=SEARCH_PATH)


def missing_programs():
    return [name for name in ("redis-server", "postgres", "minio") if not program(name)]


class Server:
    """A process that can be killed, and started again."""

    def __init__(self, command, probe, log, **options):
        self.command, self.probe, self.log, self.options = list(map(str, command)), probe, log, options

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGINT)

    def start(self):
        with self.log.open("a") as stream:
            self.process = subprocess.Popen(self.command, stdout=stream, stderr=stream, **self.options)

    def wait_until_up(self):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(redis.ConnectionError, psycopg.OperationalError, httpx.HTTPError):
                self.probe()
                return True

        wait_for(answers)

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait(60)


class Backends:
    def __init__(self, folder):
        self.redis_port, self.postgres_port, self.minio_port = free_port(), free_port(), free_port()
        self.redis, self.postgres, self.minio = self._redis(folder), self._postgres(folder), self._minio(folder)

    def fresh_settings(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._database_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        redis.Redis("127.0.0.1", self.redis_port).flushall()
        return {
            "database_url": self._database_url(name),
            "redis_url": f"redis://127.0.0.1:{self.redis_port}/0",
            "storage_url": f"s3://{BUCKET}/{name}",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.minio_port}",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
        }

    def _database_url(self, name):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.postgres_port}/{name}"

    def _redis(self, folder):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self.redis_port, "--save", ""]
        return Server(command, redis.Redis("127.0.0.1", self.redis_port).ping, folder / "redis.log", cwd=folder)

    def _postgres(self, folder):
        data, options = folder / "postgres", {"cwd": folder, **UNPRIVILEGED}
        initdb = [program("initdb"), "--no-sync", "--auth=trust", "--encoding=UTF8", f"--username={USER}", data]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        command = [program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", self.postgres_port, "-k", folder]
        url = self._database_url("postgres")
        return Server(command, lambda: psycopg.connect(url).close(), folder / "postgres.log", **options)

    def _minio(self, folder):
        (folder / "minio" / BUCKET).mkdir(parents=True)
        address = f"127.0.0.1:{self.minio_port}"
        settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "UPDATE": "off", "BROWSER": "off", "CI_CD": "on"}
        return Server(
            [program("minio"), "server", "--address", address, folder / "minio"],
            lambda: httpx.get(f"http://{address}/minio/health/cluster", trust_env=False).raise_for_status(),
            folder / "minio.log",
            env={"HOME": str(folder)} | {f"MINIO_{name}": value for name, value in settings.items()},
        )


@contextmanager
def running_backends():
    with tempfile.TemporaryDirectory(prefix="tilelabel-backends-") as folder, ExitStack() as stack:
        if UNPRIVILEGED:
            shutil.chown(folder, **UNPRIVILEGED)
        backends = Backends(Path(folder))
        for server in [stack.enter_context(each) for each in (backends.redis, backends.postgres, backends.minio)]:
            server.wait_until_up()
        yield backends


if __name__ == "__main__":
    with running_backends() as started, suppress(KeyboardInterrupt):
        for name, value in variables(**started.fresh_settings()).items():
            print(f"export {name}={value}", flush=True)
        signal.pause()
