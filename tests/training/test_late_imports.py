"""`preload: [torch]` is enough: PyTorch has nothing left to import when a script uses it."""

from local.harness import manifest
from training.history import PATIENCE

SCRIPT = """
import io, sys
before = set(sys.modules)
import torch
import torch.distributed.checkpoint, torch.distributed.run
from torch import distributed, nn, optim
from torch.utils.data import DataLoader, DistributedSampler

distributed.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2))
data = torch.ones(4, 2)
for kind, workers in [(optim.SGD, 0), (optim.AdamW, 1)]:
    optimizer = kind(model.parameters())
    for batch in DataLoader(data, 2, sampler=DistributedSampler(data), num_workers=workers):
        model(batch).sum().backward()
        optimizer.step()
torch.save(optimizer.state_dict(), file := io.BytesIO())
optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
del model
distributed.destroy_process_group()
print("imported late:", sorted(set(sys.modules) - before))
"""


def test_training_saving_and_loading_import_nothing_after_the_preload(start, python):
    run = start(manifest([python, "-c", SCRIPT], process={"mode": "PerRank", "preload": ["torch"]}))

    assert run.process.wait(PATIENCE) == 0
    assert run.wait_for_output("imported late: (.*)")[1] == "[]"
