import math
from itertools import permutations

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from trimtab.core.answers import label_index, normalise
from trimtab.core.fusion import Rule, fuse
from trimtab.core.slots import kl_divergence, observe
from trimtab.processors.groups.alpha import next_alpha
from trimtab.processors.groups.divergence import regime_of
from trimtab.processors.groups.weights import elastic_net, ridge_keeping

LOSSES = [0.1, 0.2, 0.3, 0.4, 0.5]


def ballots(answers, confidence=None):
    return {f"m{i}": (answer, confidence) for i, answer in enumerate(answers)}


@pytest.mark.parametrize(
    ("answers", "entropy", "disagreement"),
    [("AAAAA", 0, 0), ("AAAAB", 0.721928, 0.4), ("AAABB", 0.970951, 0.6), ("AABCD", 1.921928, 0.9)],
)
def test_divergence_is_of_answers_whatever_the_confidence(answers, entropy, disagreement):
    tally = fuse(ballots(answers, 0.9), Rule())
    assert (tally.entropy, tally.disagreement) == approx((entropy, disagreement), abs=1e-6)


@pytest.mark.parametrize(
    ("beta", "gamma", "weights"),
    [(0.8, 0.7, [0.541667, 0.333333, 0.125, 0, 0]), (0.2, 0.3, [0.678571, 0.321429, 0, 0, 0])],
)
def test_elastic_net_worked_values(beta, gamma, weights):
    assert elastic_net(LOSSES, beta, gamma) == approx(weights, abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_elastic_net_agrees_with_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    losses, beta, gamma = rng.random(rng.integers(1, 12)), rng.uniform(0.1, 2), rng.uniform(0, 0.9)
    solved = optimize.minimize(
        lambda w: w @ losses + beta * (gamma * w.sum() + (1 - gamma) * w @ w),
        np.full(losses.size, 1 / losses.size),
        method="SLSQP",
        bounds=[(0, 1)] * losses.size,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    assert elastic_net(losses.tolist(), beta, gamma) == approx(solved.x, abs=1e-5)


@pytest.mark.parametrize("spread", [0.001, 0.1, 1])
@pytest.mark.parametrize("kept", range(1, 6))
def test_the_strength_keeps_as_many_as_asked_however_losses_are_spread(spread, kept):
    losses = [spread * loss for loss in LOSSES]
    assert sum(w > 0 for w in elastic_net(losses, ridge_keeping(losses, kept), 0)) == kept


def test_alpha_falls_and_rises_again():
    alphas = [0.982]
    for strayed in (1, 1, 0):
        alphas.append(next_alpha(alphas[-1], 0.982, 0.08, strayed))
    assert alphas[1:] == approx([0.903440, 0.831165, 0.843232], abs=1e-6)


@pytest.mark.parametrize(
    ("entropies", "before", "after"),
    [
        ([2.0] * 29, "unknown", "unknown"),
        ([2.0] * 30, "unknown", "high"),
        ([0.3] * 50, "high", "low"),
        ([0.6] * 40 + [1.4] * 10, "low", "high"),
        ([1.4] * 40 + [0.7] * 10, "high", "low"),
        ([0.7, 1.3] * 25, "high", "high"),
        ([0.7, 1.3] * 25, "low", "low"),
    ],
)
def test_regimes(entropies, before, after):
    assert regime_of(entropies, before) == after


def test_kl_worked_value():
    reference = {"a": 0.6, "b": 0.4, "c": 0.0}
    assert kl_divergence(observe({"a": 8, "b": 1, "c": 1}), reference) == approx(0.489779, abs=1e-6)
    assert kl_divergence(observe(list("AaaaaaaabC")), reference) == approx(0.489779, abs=1e-6)


def test_probabilities_and_log_probabilities_give_scipys_kl():
    p, q = np.array([0.7, 0.2, 0.1]), np.array([0.3, 0.3, 0.4])
    expected = stats.entropy(0.99 * p + 0.01 / 3, 0.99 * q + 0.01 / 3)
    for numbers in p, np.log(p), p / 2:
        slot = observe(dict(zip("abc", numbers, strict=True)))
        assert kl_divergence(slot, dict(zip("abc", q, strict=True))) == approx(expected)


@pytest.mark.parametrize(
    "slot", [{"a": 0.5, "b": -1}, {"a": math.nan}, {"a": math.inf}, {"a": "x"}, [["a"]]]
)
def test_a_slot_that_is_no_distribution_is_refused(slot):
    with pytest.raises(ValueError):
        observe(slot)


@pytest.mark.parametrize(
    "same",
    [
        ("Paris", " paris. ", '"PARIS"', "\uff30aris"),
        (42, 42.0, "42", "42.00", "+42", "4.2e1"),
        (1000, "1,000"),
        (0, "-0", -0.0),
        (True, "true", "True."),
        ("5 kg", "5000g", "5,000 grams"),
        ("90 min", "1.5 hours"),
        ("2025-01-05", "Jan 5, 2025", "5th January 2025", "2025/1/5"),
    ],
)
def test_spellings_of_one_answer(same):
    assert len(set(map(normalise, same))) == 1


@pytest.mark.parametrize(
    "pair",
    [
        (5, -5),
        (1, True),
        ("C", "C++"),
        ("007", 7),
        (".5", "5"),
        ("5 kg", "5 km"),
        ("5%", 5),
        (10**30, 10**30 + 1),
        ("01/02/2025", "2025-01-02"),
        ("2025-02-30", "2025-03-02"),
    ],
)
def test_different_answers_stay_different(pair):
    assert normalise(pair[0]) != normalise(pair[1])


def test_labels_gather_spellings_and_name_the_answer():
    rule = Rule(labels=label_index({"Approve": ["yes", "LGTM"]}))
    tally = fuse(ballots(["lgtm", "Yes", "no"]), rule)
    assert (tally.answer, tally.basis) == ("Approve", "weight")


def test_a_tie_escalates_goes_to_the_confident_and_ignores_order():
    votes = {"a": ("x", 0.6), "b": ("y", 0.9), "c": (None, None), "d": (" ", 1.0)}
    tallies = [fuse(dict(order), Rule()) for order in permutations(votes.items())]
    assert {(t.answer, t.basis, t.escalate) for t in tallies} == {("y", "near_tie", True)}


@pytest.mark.parametrize(
    ("segment", "answer", "basis"),
    [("legal", "B", "authority"), ("other", "C", "authority"), ("tax", "A", "weight")],
)
def test_authority_settles_a_conflict_in_its_segment_if_it_answered(segment, answer, basis):
    rule = Rule(authority={"legal": "m3", "tax": "absent", "*": "m4"})
    tally = fuse(ballots("AAABC"), rule, segment)
    assert (tally.answer, tally.basis, tally.escalate) == (answer, basis, False)


def test_members_without_weight_decide_when_nobody_else_answers():
    rule = Rule(weights={"m0": 1.0, "m1": 0.0, "m2": 0.0, "m3": 0.0})
    assert fuse(ballots([None, "A", "B", "B"]), rule).answer == "B"
