import pytest

from downslope import TooLargeError, memory

MB = 10**6
VERSIONS = {
    "0::/pod/box": ("", "memory.max", "memory.current", "max", ""),
    "3:cpu:/\n4:memory:/pod/box": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", 2**63, "total_"),
}


@pytest.mark.parametrize("own_groups", VERSIONS, ids=["version 2", "version 1"])
@pytest.mark.parametrize("limited", ["pod/box", "pod", "."])
def test_a_containers_limit_counts_but_its_cached_files_do_not(own_groups, limited, tmp_path, monkeypatch):
    controller, limit, use, unlimited, prefix = VERSIONS[own_groups]
    for group in ("pod/box", "pod", "."):
        (folder := tmp_path / controller / group).mkdir(parents=True, exist_ok=True)
        (folder / limit).write_text(f"{1000 * MB if group == limited else unlimited}\n")
        (folder / use).write_text(f"{900 * MB}\n")
        (folder / "memory.stat").write_text(
            f"anon 7\n{prefix}inactive_file {200 * MB}\n{prefix}active_file {100 * MB}\n"
        )
    (tmp_path / "own").write_text(own_groups + "\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    memory.require_memory(400 * MB, "This", "")
    with pytest.raises(TooLargeError, match=r"0\.4 GB are free"):
        memory.require_memory(401 * MB, "This", "")
