"""What the cluster tells of jobs, tasks, nodes, reservations and gangs.

Fields have the names that `--json` and the API give them. Durations are seconds, and memory is bytes.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

State = Literal["pending", "running", "succeeded", "failed", "cancelled"]
AttemptState = Literal[
    "running", "succeeded", "failed", "cancelled", "timed_out", "out_of_memory", "lost", "evicted", "requeued"
]
Fits = Literal["now", "not_now", "never"]


@dataclass(frozen=True)
class TaskCounts:
    """How many tasks are in each state."""

    pending: int
    running: int
    succeeded: int
    failed: int
    cancelled: int

    @property
    def total(self) -> int:
        return self.pending + self.running + self.succeeded + self.failed + self.cancelled


@dataclass(frozen=True)
class JobSummary:
    """What listings show of a job."""

    id: int
    name: str
    kind: Literal["batch", "gang", "service"]
    state: State
    owner: str
    queue: str
    priority: int
    held: bool
    tasks: TaskCounts
    submitted: datetime
    started: datetime | None
    finished: datetime | None
    reason: str | None

    @property
    def done(self) -> bool:
        """Whether nothing more will happen, short of a retry."""
        return self.state not in ("pending", "running")


@dataclass(frozen=True)
class Attempt:
    """One run of a task."""

    number: int
    node: str
    state: AttemptState
    exit_code: int | None
    started: datetime
    finished: datetime | None
    cpu_time: float | None
    peak_memory: int | None
    message: str | None

    def explain(self, stderr: str = "") -> str:
        """How it ended, as the predicate of a sentence, above the lines of `stderr`."""
        status = f" with status {self.exit_code}" if self.exit_code else ""
        how = "failed" if self.state == "failed" else f"ended as {self.state}"
        cause = f": {self.message}" if self.message else ""
        return "\n".join(map(_printable, [f"{how}{status} on {self.node}{cause}", *stderr.splitlines()]))


@dataclass(frozen=True)
class Failure(Attempt):
    """The last attempt of a failed task."""

    group: str
    index: int
    stderr_tail: str


@dataclass(frozen=True)
class Group:
    """A group of a job, with what each of its tasks asks for."""

    name: str
    cpus: float
    memory: int | None
    resources: dict[str, float]
    requires: dict[str, str]
    time: float | None
    after: list[str]
    after_each: list[str]
    tasks: TaskCounts


@dataclass(frozen=True)
class JobDetail(JobSummary):
    """A job in full, with its first few failures."""

    after: list[int]
    cpu_time: float
    peak_memory: int
    groups: list[Group]
    failures: list[Failure]


@dataclass(frozen=True)
class Task:
    """A task and its attempts, oldest first."""

    group: str
    index: int
    state: State
    reason: str | None
    attempts: list[Attempt]


@dataclass(frozen=True)
class Fetched:
    """How much a fetch has put in place."""

    files: int
    bytes: int


@dataclass(frozen=True)
class NodeCount:
    """Nodes that take or refuse a group for the same reason."""

    count: int
    fits: Fits
    reason: str
    detail: str
    needed: float | None
    available: float | None


@dataclass(frozen=True)
class WhyGroup:
    """What holds one group back."""

    name: str
    pending: int
    fits: Fits
    reason: str
    nodes: list[NodeCount]


@dataclass(frozen=True)
class Why:
    """What holds a job back, and when it should start."""

    job: int
    state: State
    reason: str
    place: int | None
    line_length: int
    expected_start: datetime | None
    groups: list[WhyGroup]


@dataclass(frozen=True)
class AllocationStep:
    """What a reservation holds for one stretch of time."""

    start: datetime
    end: datetime
    cpus: float
    memory: int
    resources: dict[str, float]


@dataclass(frozen=True)
class Reservation:
    """Capacity that is booked. `definition` is its reservation file."""

    id: str
    name: str | None
    owner: str
    queue: str
    state: Literal["booked", "active", "suspended", "ended"]
    reason: str | None
    arrival: datetime
    deadline: datetime
    share: float
    allocation: list[AllocationStep]
    nodes: list[str]
    jobs: list[int]
    definition: dict[str, Any]


@dataclass(frozen=True)
class Member:
    """A member of a gang: where it is reached, a port that is free there, and its id in each role."""

    rank: int
    node: str
    host: str
    port: int
    roles: dict[str, int]


@dataclass(frozen=True)
class Roster:
    """The caller's rank, how many members hold each role, and all members in order of rank."""

    rank: int
    totals: dict[str, int]
    members: list[Member]


def _printable(line: str) -> str:
    """A task's words must not steer the terminal that shows a traceback."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)
