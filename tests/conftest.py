from hypothesis import HealthCheck, settings

# Seeded and quick. No deadline, because a first example may have to compile.
settings.register_profile(
    "suite",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("suite")
