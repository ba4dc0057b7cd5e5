import pytest
import torch

from wardround.learning.devices import repeatably


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_only_a_gpu_is_held_to_repeatable_kernels_and_only_while_it_trains(device):
    def flags():
        return torch.are_deterministic_algorithms_enabled(), not torch.backends.cuda.cudnn_sdp_enabled()

    with repeatably(torch.device(device)):
        assert flags() == (device == "cuda",) * 2
    assert flags() == (False, False)
