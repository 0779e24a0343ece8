"""What this process has answered, and what it uses."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2.5, 5, 10, 30, 120)


class Traffic:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter("trimtab_requests", "Answers.", ["method", "route", "status"], registry=self.registry)
        self.failures = Counter("trimtab_server_errors", "Answers with a 5xx status.", registry=self.registry)
        self.latency = Histogram(
            "trimtab_request_seconds", "Time to answer.", ["method", "route"], buckets=BUCKETS, registry=self.registry
        )

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self.requests.labels(method, route, status).inc()
        # A labelled series is born at 1, where `increase` misses it.
        self.failures.inc(status >= 500)
        self.latency.labels(method, route).observe(seconds)
