import pytest

from widemargin.compute.memory import cgroup_limits


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/7/step", {"jobs/7/step/memory.max": "max", "jobs/7/memory.max": 500}),
        ("0::/jobs/7", {"jobs/7/memory.max": 500, "memory.max": 900, "jobs/8/memory.max": 1}),
        ("3:cpu:/a\n2:memory:/b", {"memory/b/memory.limit_in_bytes": 500}),
        ("0::/a/path/of/the/host", {"memory.max": 500}),
        (None, {"memory/memory.limit_in_bytes": 500}),
    ],
)
def test_the_tightest_limit_on_the_own_cgroup_is_found(tmp_path, membership, files):
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    if membership:
        (tmp_path / "cgroup").write_text(membership + "\n")
    assert min(cgroup_limits(tmp_path / "cgroup", tmp_path)) == 500
