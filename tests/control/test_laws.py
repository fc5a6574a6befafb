import random
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from pyadrc import StateSpace
from simple_pid import PID

from benchmarks.control import peers
from benchmarks.control.plant import SCENARIOS, simulate
from trimtab.processors.control.adrc import AdrcLaw
from trimtab.processors.control.classical import ClassicalLaw, choose_set
from trimtab.processors.control.observer import Observer
from trimtab.processors.control.pid import PidLaw
from trimtab.wire.config.control import Adrc, Control, GainSet, Pid


def rough_scores():
    """They drive a controller into both of its limits."""
    rng = random.Random(1)
    return [rng.gauss(mean, 0.1) for mean in (0.8, 0.3, 1.3, 0.8) for _ in range(60)]


def test_pid_with_its_extras_off_is_simple_pid():
    gains, ours = Pid(kp=0.4, ki=0.1, kd=0.2, smoothing=0, tracking=0), PidLaw(0.2)
    theirs = PID(0.4, 0.1, 0.2, 0.85, None, (0, 1), starting_output=0.2)
    outputs = [ours.step(gains, score, 0.85, 0, 1) for score in rough_scores()]
    assert outputs == pytest.approx([theirs(score, dt=1) for score in rough_scores()])
    assert {0, 1} <= set(outputs)


def test_adrc_with_its_extras_off_is_pyadrc():
    gains = Adrc(b0=3.0, bandwidth=0.3, observer_ratio=4.0, setpoint_speed=1.0)
    ours, effort = AdrcLaw.at(gains, 0.2, 0.85), 0.2
    theirs = StateSpace(1, 1.0, 3.0, 0.3, 4.0, eso_init=(0.85, -0.6), m_lim=(0, 1))
    for score in rough_scores():
        effort = theirs(score, effort, 0.85)
        assert ours.step(gains, score, 0.85, 0, 1) == pytest.approx(effort)


def test_back_calculation_leaves_a_ceiling_sooner():
    def steps_to_leave(tracking):
        gains, law = Pid(kp=0.2, tracking=tracking), PidLaw(0.2)
        for _ in range(100):
            law.step(gains, 0.5, 0.85, 0, 0.5)
        return next(n for n in range(100) if law.step(gains, 0.95, 0.85, 0, 0.5) < 0.5)

    assert steps_to_leave(0.5) <= 1
    assert steps_to_leave(0.0) > 30


def test_the_tracking_differentiator_reaches_a_new_setpoint_without_overshoot():
    gains, targets = Adrc(), []
    law = AdrcLaw.at(gains, 0.2, 0.7)
    for _ in range(80):
        law.step(gains, 0.7, 0.9, 0, 1)
        targets.append(law.target)
    assert targets[0] < 0.72
    assert targets == sorted(targets)
    assert targets[-1] == pytest.approx(0.9, abs=1e-4)


def test_gain_sets_change_with_hysteresis():
    sets, chosen = (GainSet(above=0.2), GainSet(above=0.5)), [0]
    for size in (0.19, 0.21, 0.19, 0.16, 0.6, 0.48, 0.4):
        chosen.append(choose_set(sets, size, chosen[-1]))
    assert chosen[1:] == [0, 1, 1, 0, 2, 2, 1]


def test_a_gain_set_takes_over_without_a_bump():
    keen = GainSet(above=0.2, pid=Pid(kp=2.0, ki=0.2))
    control, law = Control(law="pid", pid=Pid(ki=0.05), gain_sets=(keen,)), ClassicalLaw(0.2)
    outputs = [law.step(control, 0.75, 0.85, size, 1.0) for size in (0.1, 0.1, 0.3, 0.3)]
    assert [b - a for a, b in pairwise(outputs)] == pytest.approx([0.005, 0.02, 0.02])


def test_the_observer_learns_level_gain_and_noise_from_pools_of_any_size():
    rng, observer = random.Random(2), Observer.expecting(0.85, 0.05, 0.55)
    for _ in range(400):
        lift = rng.choice([0.0, 0.5])
        observer.advance(lift, 0.55)
        observer.measure(
            lift, [rng.gauss(0.6 + 0.25 * lift, 0.1) for _ in range(rng.randint(1, 9))]
        )
    belief = observer.belief()
    assert (belief.level, belief.gain) == pytest.approx((0.6, 0.25), abs=0.025)
    assert observer.noise**0.5 == pytest.approx(0.1, rel=0.25)


def test_rebasing_keeps_what_the_observer_expects_at_each_effort():
    observer = Observer.expecting(0.7, 0.05, 0.4)
    before = observer.belief()
    observer.rebase(0.3, forget_gain=False)
    after = observer.belief()
    assert after.quality(0.2) == pytest.approx(before.quality(0.5))
    assert after.variance(0.2) == pytest.approx(before.variance(0.5))


def test_the_inspection_plant_is_lifted_and_steadied():
    before, after = (
        simulate(SCENARIOS["inspection"], make, runs, seed=7).score
        for make, runs in ((peers.Unsteered, 100), (peers.Trimtab, 8))
    )
    assert (before.mean(), before.std()) == pytest.approx((0.74, 0.08), abs=0.01)
    assert after.mean() >= 0.84
    assert after.std() < 0.05


@pytest.mark.parametrize(("law", "most"), [("adaptive", 0.87), ("pid", 1.1), ("adrc", 1.1)])
def test_each_law_rejects_a_step_about_as_well_as_a_tuned_pid_or_better(law, most):
    ours, theirs = (
        np.mean(simulate(SCENARIOS["step"], make, 4, seed=7).metrics()["iae"])
        for make in (partial(peers.Trimtab, law=law), peers.SimplePid)
    )
    assert ours / theirs < most
