"""What /metrics reports. No series is labelled by tenant or task, so none tells one tenant about another."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "memiml_request_seconds",
            "From a request's start to its answer's end.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_size = Histogram(
            "memiml_batch_size", "Sequences in a forward pass.", buckets=[2**n for n in range(10)], registry=registry
        )
        self.adaptation = Histogram(
            "memiml_adaptation_seconds",
            "Writing a memory and running the inner loop.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.queue_depth = Gauge("memiml_queue_depth", "Places taken in the queue of model work.", registry=registry)
        self.cache_bytes = Gauge("memiml_cache_bytes", "The size of the cached task states.", registry=registry)
        self.erasure_delay = Gauge(
            "memiml_erasure_delay_seconds", "How long erased text has been kept in SQLite's files.", registry=registry
        )
        lookups = Counter("memiml_cache_lookups", "Lookups of a task's state.", ["result"], registry=registry)
        self.cache_hits, self.cache_misses = lookups.labels("hit"), lookups.labels("miss")
