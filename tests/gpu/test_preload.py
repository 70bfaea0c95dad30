"""`process.preload` with the real CUDA."""

import pytest
from gpu.jobs import PATIENCE, job


@pytest.fixture
def train(start, python, tmp_path):
    def train(module):
        (tmp_path / "early.py").write_text(f"import torch\n{module}")
        (tmp_path / "fail-backward-2-0").touch()
        run = start(job(python, "kept_on_gpu.py", "ddp", 4, 60, preload=["torch", "early"]))
        assert run.process.wait(2 * PATIENCE) == 0
        assert max(float(it.error) for it in run.notes("done")) < 1e-5
        return run

    return train


@pytest.mark.parametrize("module", ["", "torch.cuda.is_available(), torch.cuda.device_count()"])
def test_a_warm_rank_can_use_cuda_and_nccl(train, module):
    assert [it.warm for it in train(module).notes("start")] == ["True"] * 4


def test_a_module_that_initialises_cuda_makes_the_start_cold(train):
    run = train("torch.ones(1, device='cuda')")

    assert {it.warm for it in run.notes("start")} == {"False"}
    assert "initialises CUDA" in run.output()


def test_a_module_that_starts_the_driver_behind_pytorchs_back_does_not_break_the_ranks(train):
    run = train("import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0")

    assert len(run.notes("start")) == 4
