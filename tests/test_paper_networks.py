from itertools import product

import numpy as np
import onnxruntime
import pytest
import torch
from textshield.models.networks.nmt import Nmt, NmtShape
from textshield.models.networks.paper_classifier import PaperClassifier
from textshield.training.graphs import graph

SIZES = (30, 30, 30)


def random_nmt(seed, **shape):
    torch.manual_seed(seed)
    model = Nmt(SIZES, NmtShape(width=8, **shape)).eval().requires_grad_(False)
    model.spellings.copy_(torch.arange(len(model.spellings))[:, None])
    model.priors[:2] = -1e3
    model.distances *= 0.3
    model.emit.weight *= 3
    return model


def random_rows(lengths):
    ids = torch.randint(10, 30, (len(lengths), max(lengths), 3), dtype=torch.int32)
    return ids * (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None])[:, :, None]


def decoded(outputs):
    """Each row's (position, character) steps."""
    corrected, lengths, positions = (np.asarray(output) for output in outputs[:3])
    return [[*zip(positions[i, :n], corrected[i, :n, 0], strict=True)] for i, (n,) in enumerate(lengths)]


def exhaustive(model, ids):
    """The likeliest path by teacher forcing, of all that write only where attention is highest."""
    length = ids.shape[1]

    def steps(path):
        positions, written = torch.tensor([*path, (length, 0)]).T[:, None]
        return model.log_likelihoods(ids, positions, written)[0]

    def paths(path):
        yield path
        if ahead := range(path[-1][0] + 1 if path else 0, length):
            focus = max(ahead, key=lambda place: steps([*path, (place, 0)])[len(path)])
            for step in [*product(ahead, [0]), *product([focus], range(2, len(model.spellings)))]:
                yield from paths([*path, step])

    best = max(paths([]), key=lambda path: steps(path).sum())
    return [(place, written or ids[0, place, 0].item()) for place, written in best]


def test_a_wide_beam_finds_the_likeliest_path_where_a_greedy_search_does_not():
    found, greedy, best = [], [], []
    for seed in range(12):
        model, ids = random_nmt(seed, written=4, beam=64, margin=50), random_rows([3])
        model.distances *= 3
        best.append(exhaustive(model, ids))
        found += decoded(model(ids))
        model.shape = NmtShape(beam=1)
        greedy += decoded(model(ids))
    assert found == best != greedy
    assert {character < 10 for path in best for _, character in path} == {True, False}  # it writes, and it copies


@pytest.mark.parametrize("margin", [1.5, 6])
def test_the_exported_search_is_the_networks_and_ignores_batch_mates(margin):
    model, lengths = random_nmt(0, written=8, margin=margin), [30, 1, 0, 12, 17, 30]
    ids, session = random_rows(lengths), onnxruntime.InferenceSession(graph(model, "corrector", None))
    rows = [ids[i : i + 1, : max(length, 1)].numpy() for i, length in enumerate(lengths)]
    alone = [decoded(session.run(None, {"ids": row}))[0] for row in rows]
    assert decoded(session.run(None, {"ids": ids.numpy()})) == alone == decoded(model(ids))
    assert len(alone[0]) > 2
    assert alone[2] == []


@pytest.mark.parametrize(("backbone", "fusion"), list(product(("textcnn", "bilstm"), ("none", "emf", "imf"))))
def test_a_classifier_serves_what_it_trained_and_ignores_padding(backbone, fusion):
    torch.manual_seed(0)
    model, ids = PaperClassifier(SIZES, backbone, fusion).eval(), random_rows([9, 3])
    images = torch.randint(256, (30, 24, 24), dtype=torch.uint8)
    logits = model.logits(ids, images, 0)
    model.fold_glyphs(images)
    assert torch.allclose(model(ids)[0], logits.sigmoid(), atol=1e-6)
    assert torch.allclose(model(ids[1:, :3])[0], logits[1:].sigmoid(), atol=1e-6)
    logits.sum().backward()
    assert fusion == "none" or next(model.glyph_cnn.parameters()).grad.any()
