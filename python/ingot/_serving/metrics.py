"""What a server tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "ingot_requests", "Inference requests", ["model", "status"], registry=registry
        )
        self.seconds = Histogram(
            "ingot_request_seconds",
            "Time from a successful request's arrival to its response",
            ["model"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.executions = Counter(
            "ingot_executions", "Runs of the engine", ["model"], registry=registry
        )
        self.held = Gauge(
            "ingot_held_requests", "Requests that wait or run", ["model"], registry=registry
        )
        self.reloads = Counter(
            "ingot_reloads", "Changes of a model's file", ["model", "outcome"], registry=registry
        )

    def count(self, counter: str, **labels: str) -> int:
        return int(self.registry.get_sample_value(f"ingot_{counter}_total", labels) or 0)
