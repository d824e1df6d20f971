"""Registration, barriers and values."""

import sys

import muster
import pytest
from harness import PATIENCE
from muster import LocalCluster


def lines_of(cluster: LocalCluster, members: int, text: str) -> list[str]:
    job = cluster.submit([sys.executable, "-c", text], gang=True, count=members)
    job.wait(PATIENCE)
    return job.logs().decode().splitlines()


def test_members_find_and_wait_for_each_other(cluster: LocalCluster) -> None:
    text = """if True:
        import glob
        from muster import gang
        roster = gang.register()
        if roster.rank == 0:
            gang.put("seed", bytes(range(256)))
        assert gang.get("seed") == bytes(range(256))
        open(f"came-{roster.rank}", "w").close()
        rounds = [gang.barrier("files"), gang.barrier("files"), gang.barrier(role="main")]
        ports = {member.port for member in roster.members}
        print(roster.rank, roster.totals, len(ports), len(glob.glob("came-*")), rounds)
    """
    assert lines_of(cluster, 3, text) == [f"{rank} {{'main': 3}} 3 3 [1, 2, 1]" for rank in range(3)]


def test_faults_name_the_members_behind_them(cluster: LocalCluster) -> None:
    text = """if True:
        import muster
        from muster import gang
        def show(call, *arguments, **options):
            try:
                call(*arguments, **options)
            except muster.Error as error:
                print(type(error).__name__, error.ranks)
        if gang.register().rank == 1:
            gang.get("leave")
        else:
            show(gang.barrier, "never", timeout=0.5)
            gang.put("leave", "now")
            show(gang.put, "leave", "later")
            show(gang.barrier, "never")
    """
    assert lines_of(cluster, 2, text) == ["TimedOut [1]", "Conflict []", "GangError [1]"]


def test_outside_a_gang_there_is_nobody_to_wait_for() -> None:
    with pytest.raises(muster.GangError, match="in no job"):
        muster.gang.barrier()
