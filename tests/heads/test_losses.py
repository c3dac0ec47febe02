import torch

from pillars.heads.losses import overlap_loss


def test_the_best_score_rises_with_the_overlap():
    logits, ious = torch.linspace(-6, 6, 1201), torch.tensor([0, 0.5, 0.6, 0.8, 0.9])
    losses = overlap_loss(*torch.broadcast_tensors(logits, ious[:, None]))
    best = logits[losses.argmin(1)].sigmoid()
    torch.testing.assert_close(best, torch.tensor([0.05, 0.3, 0.5, 0.9, 1]), atol=0.005, rtol=0)
