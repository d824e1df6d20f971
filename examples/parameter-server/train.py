"""Logistic regression by synchronous gradient descent. Servers hold the weights, and workers the data."""

import json
import math
import random
import socket
import threading
from typing import TextIO

from gang import Gang, Json

FEATURES = 16
EXAMPLES_PER_WORKER = 200
STEPS = 60
RATE = 2.0

Vector = list[float]
Examples = list[tuple[Vector, bool]]


def serve(gang: Gang, port: int, weights: Vector) -> None:
    """Adds each change that a worker sends to these weights, and answers with them."""
    lock = threading.Lock()

    def attend(worker: TextIO) -> None:
        while line := worker.readline():
            with lock:
                for place, change in enumerate(json.loads(line)):
                    weights[place] += change
                answer = json.dumps(weights)
            print(answer, file=worker, flush=True)

    listener = socket.create_server(("", port))
    gang.barrier("listening")
    while True:
        threading.Thread(target=attend, args=(listener.accept()[0].makefile("rw"),), daemon=True).start()


def work(gang: Gang, table: Json, worker: int) -> None:
    if worker == 0:
        gang.put("seed", str(random.randrange(2**32)))
    truth = random_vector(random.Random(gang.get("seed")))
    examples = make_examples(truth, random.Random(f"worker {worker}"))

    gang.barrier("listening")
    places = [(row["host"], row["port"]) for row in table["members"] if "server" in row["roles"]]
    servers: list[TextIO] = [socket.create_connection(place).makefile("rw") for place in places]
    for step in range(STEPS):
        weights = exchange(servers, [])
        if step % 20 == 0:
            print(f"step {step}: loss {loss(weights, examples):.3f}")
        gang.barrier("pulled", role="worker")
        exchange(
            servers, [-RATE * slope / table["totals"]["worker"] for slope in gradient(weights, examples)]
        )
        gang.barrier("pushed", role="worker")

    weights, unseen = exchange(servers, []), make_examples(truth, random.Random("unseen"))
    print(f"accuracy {sum((predict(weights, x) > 0.5) == y for x, y in unseen) / len(unseen):.3f}")


def exchange(servers: list[TextIO], changes: Vector) -> Vector:
    """Sends each server its share of the changes, if there are any, and returns all the weights."""
    weights = [0.0] * FEATURES
    for number, server in enumerate(servers):
        print(json.dumps(changes[number :: len(servers)]), file=server, flush=True)
        weights[number :: len(servers)] = json.loads(server.readline())
    return weights


def random_vector(dice: random.Random) -> Vector:
    return [dice.gauss(0, 1) for _ in range(FEATURES)]


def make_examples(truth: Vector, dice: random.Random) -> Examples:
    points = (random_vector(dice) for _ in range(EXAMPLES_PER_WORKER))
    return [(x, predict(truth, x) > 0.5) for x in points]


def predict(weights: Vector, x: Vector) -> float:
    return 1 / (1 + math.exp(-sum(weight * value for weight, value in zip(weights, x, strict=True))))


def loss(weights: Vector, examples: Examples) -> float:
    return -sum(math.log(predict(weights, x) if y else 1 - predict(weights, x)) for x, y in examples) / len(
        examples
    )


def gradient(weights: Vector, examples: Examples) -> Vector:
    errors = [(predict(weights, x) - y, x) for x, y in examples]
    return [sum(error * x[place] for error, x in errors) / len(examples) for place in range(FEATURES)]


def main() -> None:
    gang = Gang()
    table = gang.register()
    me = table["members"][table["rank"]]
    if "server" in me["roles"]:
        serve(
            gang, me["port"], [0.0] * len(range(me["roles"]["server"], FEATURES, table["totals"]["server"]))
        )
    else:
        work(gang, table, me["roles"]["worker"])


if __name__ == "__main__":
    main()
