import copy

import torch

from model_export.training.muon import Muon


def test_it_steps_as_torchs_own_does_and_takes_over_its_state():
    torch.manual_seed(0)
    start = torch.randn(48, 32)
    ours, theirs = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    reference = torch.optim.Muon([theirs], lr=0.01, weight_decay=0.03, adjust_lr_fn="match_rms_adamw")
    theirs.grad = torch.randn(48, 32)
    reference.step()
    ours.data.copy_(theirs.data)
    optimizer = Muon([ours], weight_decay=0.03)
    optimizer.load_state_dict(copy.deepcopy(reference.state_dict()))
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(48, 32)
        optimizer.step()
        reference.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
