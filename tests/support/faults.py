"""Jobs fed to a service while its workers, its API and its servers are killed and started again."""

import itertools
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil

import tilelabel
from model_export.simulation.simulator import simulate, write_scan
from tests.support.backends import Server
from tests.support.servers import TILELABEL, Service, environment, free_port, wait_for

FAULTS = ("worker", "job process", "api", "redis", "postgres")
SIZES, REGION_POINTS = [(75, 8), (450, 0.3)], 50_000  # metres and points per m²; the second is split


class Cluster(ExitStack):
    """The API and two workers, each with a folder of its own, as on three machines."""

    def __init__(self, folder, backends, **settings):
        super().__init__()
        port, self.backends = free_port(), backends
        settings |= backends.fresh_settings()

        def start(name, *arguments):
            variables = environment(data_dir=folder / name, **settings)
            server = Server(
                [TILELABEL, *arguments], lambda: http.get("/healthz"), folder / f"{name}.log", env=variables
            )
            return self.enter_context(server)

        http = self.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False))
        self.service = Service(None, http, None)
        self.api = start("api", "serve", "--no-worker", "--port", port)
        self.workers = [start(f"worker{number}", "worker") for number in range(2)]

    def submit(self, tile, key):
        """As a pipeline would: the same request, until it is answered."""

        def accepted():
            with suppress(httpx.TransportError):
                response = self.service.post(tile, headers={"Idempotency-Key": key})
                assert response.status_code in (202, 503), response.text
                return response.headers.get("location")

        return wait_for(accepted)

    def unfinished(self):
        page = self.service.http.get("/v1/jobs?limit=1000").json()
        return [job for job in page["jobs"] if job["status"] in ("accepted", "running")]

    def kill_worker(self, job_process_only):
        """The one that is in mid-job, unless all jobs are done first."""

        def busy():
            return [each for each in self.workers if " started " in each.log.read_text().rstrip().rpartition("\n")[2]]

        wait_for(lambda: busy() or not self.unfinished())
        worker = (busy() or self.workers)[0]
        children = psutil.Process(worker.process.pid).children(recursive=True)
        if not job_process_only:
            worker.stop()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        if not job_process_only:
            worker.start()

    def kill_server(self, name, seconds_down):
        server = self.api if name == "api" else getattr(self.backends, name)
        server.stop(signal.SIGQUIT if name == "postgres" else signal.SIGKILL)  # its crash, with all of its processes
        time.sleep(seconds_down)
        server.start()
        server.wait_until_up()


def fault_run(folder, backends, jobs, faults, seed, **settings):
    """Counts of what happened. Every job should be `equal` to the same tile labelled in this process."""
    rng, expected = random.Random(seed), {}
    for number in range(min(jobs, 5)):
        write_scan(simulate(*SIZES[number % 2], seed=seed + number), tile := folder / f"tile{number}.laz")
        tilelabel.label(tile, folder / "undisturbed.laz")
        expected[tile] = (folder / "undisturbed.laz").read_bytes()
    tiles, posts = [rng.choice(list(expected)) for _ in range(jobs)], {}
    plan = rng.sample(list(itertools.islice(itertools.cycle(FAULTS), faults)), faults)
    with (
        Cluster(folder, backends, region_points=REGION_POINTS, **settings) as cluster,
        ThreadPoolExecutor(2) as clients,
    ):
        cluster.api.wait_until_up()
        for turn, fault in enumerate(plan):
            posts |= {n: clients.submit(cluster.submit, tiles[n], f"job-{n}") for n in range(turn, jobs, faults)}
            if fault in ("worker", "job process"):
                posts[turn].result()
                cluster.kill_worker(job_process_only=fault == "job process")
            else:
                time.sleep(rng.expovariate(5))  # often while uploads are under way
                cluster.kill_server(fault, rng.random())
        urls = {number: post.result() for number, post in posts.items()}
        wait_for(lambda: not cluster.unfinished(), 120 + jobs)
        listed = cluster.service.http.get("/v1/jobs?limit=1000").json()["jobs"]
        equal = sum(cluster.service.http.get(f"{url}/result").content == expected[tiles[n]] for n, url in urls.items())
    attempts = Counter(job["attempts"] for job in listed)
    return {"listed": len(listed), "equal": equal, "jobs by attempts": dict(attempts), "faults": dict(Counter(plan))}
