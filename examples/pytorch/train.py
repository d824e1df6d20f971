"""Data-parallel training with a checkpoint. Nothing here knows of Muster: it runs as well under torchrun."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

CHECKPOINT = Path(f"checkpoint-{os.environ['TORCHELASTIC_RUN_ID']}.pt")
EPOCHS = 100
BATCHES_PER_EPOCH = 20
BATCH = 120


def make_examples(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Points, and their colours on a chessboard of four squares by four."""
    points = torch.rand(count, 2, generator=torch.Generator().manual_seed(seed)) * 4 - 2
    return points, points.floor().sum(dim=1).long() % 2


def save(model: nn.Module, optimizer: torch.optim.Optimizer, epoch: int) -> None:
    # Renamed into place, so that a failure leaves no half of one.
    draft = CHECKPOINT.with_suffix(".tmp")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, draft)
    draft.replace(CHECKPOINT)


def resume(model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Returns how many epochs are done."""
    if not CHECKPOINT.exists():
        return 0
    state = torch.load(CHECKPOINT)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return int(state["epoch"])


def main() -> None:
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    done = resume(model, optimizer)
    parallel = DistributedDataParallel(model)
    if rank == 0:
        print(f"starting after epoch {done}, with {size} members")

    for epoch in range(done + 1, EPOCHS + 1):
        for batch in range(BATCHES_PER_EPOCH):
            # Each batch is the same whatever the gang's size, and each member takes its share.
            points, colours = make_examples(BATCH, seed=epoch * BATCHES_PER_EPOCH + batch)
            loss = nn.functional.cross_entropy(parallel(points[rank::size]), colours[rank::size])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
        if rank == 0:
            save(model, optimizer, epoch)
            if epoch % 10 == 0:
                print(f"epoch {epoch}: loss {loss.item():.3f}")

    if rank == 0:
        points, colours = make_examples(2000, seed=0)
        print(f"accuracy {(model(points).argmax(dim=1) == colours).float().mean():.3f}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
