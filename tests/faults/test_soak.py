import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from support.servers import Client, Replica
from support.tiny_data import dialogues, reviews

PLACES = 16


def test_twice_the_capacity_gets_429s_no_hang_and_flat_memory(storage, bundles, tmp_path, full, request):
    """Twice as many callers as the queue has places, who wait as a 429 asks. The long form runs the shipped models."""
    asked, statuses, waits = request.config.getoption("--soak-seconds"), Counter(), []
    seconds = asked or (900 if full else 6)

    def call(port, seed, end):
        rng = random.Random(seed)
        with Client(port) as api:
            while (started := time.monotonic()) < end:
                shop, texts = f"/tasks/shop{rng.randrange(40)}", [e["text"] for e in reviews(8, rng.random())]
                requests = {
                    ("POST", f"{shop}/predict"): ({"text": " ".join(texts[: rng.randint(1, 8)])}, 80),
                    ("POST", f"{shop}/support"): ({"examples": reviews(rng.randint(2, 12), rng.randrange(5))}, 12),
                    ("POST", "/tasks/sam/predict"): ({"text": texts[0], "max_tokens": 16, "stream": seed % 2 == 0}, 7),
                    ("DELETE", shop): (None, 1),
                }
                (chosen,) = rng.choices(list(requests), [weight for _, weight in requests.values()])
                response = api.request(*chosen, json=requests[chosen][0], timeout=120)
                if response.status_code in (204, 404):  # Or the soak would come to measure refusals.
                    statuses[response.status_code] += 1
                    response = api.post(f"{shop}/support", json={"examples": reviews(6)}, timeout=120)
                statuses[response.status_code] += 1
                waits.append(time.monotonic() - started)
                time.sleep(int(response.headers.get("Retry-After", 0)))

    models = {} if full else {"bundle": bundles[1] if asked else ",".join(bundles[:2])}
    with (
        Replica(tmp_path / "log", queue_size=PLACES, cache_mb=1, **models, **storage) as replica,
        Client(replica.port) as api,
    ):
        api.teach("sam", dialogues())
        for number in range(40):
            api.teach(f"shop{number}", reviews(6))
        end, process, megabytes = time.monotonic() + seconds, psutil.Process(replica.process.pid), []
        with ThreadPoolExecutor(2 * PLACES) as pool:
            callers = [pool.submit(call, replica.port, seed, end) for seed in range(2 * PLACES)]
            while time.monotonic() < end:
                megabytes.append(process.memory_info().rss / 2**20)
                time.sleep(seconds / 60)
            for caller in callers:
                caller.result()
        assert "memiml_queue_depth 0.0" in api.get("/metrics").text
    quarter = len(megabytes) // 4
    early, late = median(megabytes[quarter : 2 * quarter]), median(megabytes[-quarter:])
    print(f"\n{dict(statuses)}; longest wait {max(waits):.1f} s; second quarter {early:.0f} MB, last {late:.0f} MB")
    assert {200, 429} <= statuses.keys() <= {200, 204, 404, 409, 429}
    assert statuses[200] > 0.9 * (statuses.total() - statuses[429])
    assert statuses[200] > 0.5 * statuses.total()
    assert late < 1.05 * early
