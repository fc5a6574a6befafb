"""Every alert, with what to do about it. The runbook is made from this table."""

from typing import NamedTuple

from trimtab.wire.outputs import Severity


class Entry(NamedTuple):
    severity: Severity
    meaning: str
    steps: tuple[str, ...]  # the console hides one that begins "`CAUSE` means" under another cause


CATALOGUE = {
    "ScoreDrift": Entry(
        "page",
        "A judge's scores have left their baseline. It is a ticket if they rose, narrowed or fell "
        "only slightly.",
        (
            "Read `cause`. `agent` means the agent, or an input that no segment captures: compare "
            "the onset with the version changes listed, and roll back if one matches.",
            "`judge` means that the same anchors score differently: follow JudgeDrift.",
            "`mix` means that traffic moved towards harder segments or slices: find out why.",
            "`unknown` means that the scores alone cannot say. Read the example traces and judge "
            "them yourself; send anchors so that the next page can tell.",
            "If the summary names a slice, such as a tenant, look at what changed for it alone.",
            "If the change is intended, adopt it with `trimtab accept AGENT`.",
        ),
    ),
    "SharedCause": Entry(
        "page",
        "One model, judge or tool has got worse in several agents. It is a ticket if it has only "
        "slowed.",
        (
            "The label `shared` names it. `trimtab status --sources` shows who else uses it.",
            "For a model or a tool, check its provider's status, or move the agents off it.",
            "For a judge, check its model and prompt. It no longer steers.",
            "If it names both a model and a judge, score a few turns with another judge.",
            "If the change is intended, run `trimtab accept AGENT` for each agent.",
        ),
    ),
    "QualityLow": Entry(
        "page",
        "Recent quality is surely under the configured `floor`.",
        (
            "Read the example traces, which are the lowest scored.",
            "If ErrorRateHigh or JudgeDrift fires too, start there.",
            "Roll back a recent release. To limit harm meanwhile, run "
            "`trimtab set AGENT --mode read_only --for 1h`.",
        ),
    ),
    "DisturbanceHigh": Entry(
        "page",
        "The agent has got worse, and the controller is hiding that with more effort. "
        "It is a ticket until the scores prove a fall.",
        (
            "Read `cause`. `fell` means that the scores prove a fall.",
            "`unproven` means that it may be only knobs that do little: a holdout settles it.",
            "`setpoint` means that the setpoint was never met at `start`.",
            "Scores may look healthy, but cost is up and there is less effort left in reserve.",
            "Find what changed when the disturbance rose: a release, a model, a tool, the inputs.",
            "Do not pause the controller first: that takes away what is holding quality up.",
            "If this is the new normal, adopt it with `trimtab accept AGENT`.",
        ),
    ),
    "GroupDivergence": Entry(
        "page",
        "A group's members disagree more than their baseline.",
        (
            "Read `cause`. `member` means that the alert names one: check its model, prompt and "
            "tools.",
            "`group` means that the questions have probably got harder: read the example rounds.",
            "If the change is intended, adopt it with `trimtab accept AGENT`.",
        ),
    ),
    "ErrorRateHigh": Entry(
        "page",
        "Model calls, tools or turns fail far more often than usual. A smaller rise that lasts is "
        "a ticket.",
        (
            "For `rate_limit`, lower traffic or raise the quota. For `retryable`, check the "
            "provider's status.",
            "For `parameter`, `permission` or `fatal`, look for a changed schema, model or "
            "credential in the example traces.",
            "If it has `eased`, it is being held open in case of a relapse. Close it, or adopt a "
            "rise as normal, with `trimtab accept AGENT --alert ErrorRateHigh`.",
        ),
    ),
    "RunawayTasks": Entry(
        "page",
        "Many tasks are looping or passing their budget.",
        (
            "Run `trimtab trace ID` on an example, to see which calls repeat.",
            "Mend the tool that gives the agent nothing new, or else raise `budget`.",
            "If agents do not run the guard, nothing stops these tasks: end them yourself.",
        ),
    ),
    "ReadOnlyEngaged": Entry(
        "page",
        "The agent was made read-only: its guard now blocks every tool that writes.",
        (
            "The evidence says whether gates or quality tripped it. Once mended, it lifts.",
            "If it is a false alarm, run `trimtab set AGENT --mode normal --for 1h`.",
        ),
    ),
    "LatencyDrift": Entry(
        "ticket",
        "Turns, model calls or tools have been slower than their baseline for some time.",
        (
            "Read `where`. A model or a tool points to its provider, and a region to the network.",
            "Compare the slices with `trimtab status AGENT --by DIMENSION`.",
            "If this is the new normal, run `trimtab accept AGENT --alert LatencyDrift`.",
        ),
    ),
    "CostDrift": Entry(
        "ticket",
        "Turns have cost more, or taken more tokens, than their baseline for some time.",
        (
            "Read `where`, then run `trimtab trace ID` on an example to see which calls grew.",
            "Look for a longer prompt, a lost cache, more retries or a dearer model.",
            "If this is the new normal, run `trimtab accept AGENT --alert CostDrift`.",
        ),
    ),
    "BehaviourDrift": Entry(
        "ticket",
        "Replies have changed length, tools are called more or less often, or more of their "
        "results are empty.",
        (
            "Read the example traces: this is often the first sign of a fault that no judge sees.",
            "For empty results, check the index or the credentials of the tool that `where` names. "
            "Otherwise look for a changed model, prompt or token limit.",
            "If the change is intended, run `trimtab accept AGENT --alert BehaviourDrift`.",
        ),
    ),
    "JudgeDrift": Entry(
        "ticket",
        "The same frozen outputs now score differently, so the judge has changed. It no longer "
        "steers.",
        (
            "Check the judge's model version, prompt and temperature, and pin or revert them.",
            "To keep the new judge, recalibrate it with `trimtab accept AGENT --judge JUDGE`.",
        ),
    ),
    "ControlSaturated": Entry(
        "ticket",
        "Effort is at its limit, and quality still misses the setpoint.",
        (
            "If DisturbanceHigh fires too, find that regression.",
            "Otherwise widen the knobs or their ceilings, or lower the setpoint.",
        ),
    ),
    "ControlIneffective": Entry(
        "ticket",
        "More effort buys no quality, so the controller has given it back.",
        (
            "Check in `trimtab status AGENT` that agents apply the action.",
            "Declare knobs that matter for this task; `trimtab tune` fits their gain from a log.",
        ),
    ),
    "ControlOscillating": Entry(
        "ticket",
        "Effort swings, or its estimate is too noisy to act on.",
        (
            "Run `trimtab pause AGENT --for 1h` to hold the knobs.",
            "See that scores carry their turn or effort, then run `trimtab tune` on an export.",
        ),
    ),
    "RolloutFailed": Entry(
        "ticket",
        "A rollout was surely worse than the usual setting, and has been rolled back. With the "
        "label `arm`, an experiment's arm is surely worse, and still has its traffic.",
        (
            "Read `measure`, which says what was worse, and the example traces.",
            "With `by`, only the value in the label `value` was rolled back.",
            "Fix the candidate and start it again, or close this with "
            "`trimtab accept AGENT --alert RolloutFailed`. It closes by itself after three days.",
            "For an arm, take it out of `control.arms` once it has shown what it was for.",
        ),
    ),
    "ConsistencyDrift": Entry(
        "ticket",
        "Outputs have left their reference slots, or are resampled too often.",
        (
            "Look at the slot that the alert blames, and at what changed in its prompt or inputs.",
            "If the new outputs are good, fit a new reference with `trimtab calibrate`.",
        ),
    ),
    "OutcomeGap": Entry(
        "ticket",
        "Real outcomes fall, and no scores fall with them. A large fall is a page if there is no "
        "judge, or if it has deepened.",
        (
            "Read the failed traces, and compare the onset with the version changes listed.",
            "If they scored well, the agent may have learnt to please its judge: add what the "
            "judge misses to its rubric.",
            "Check that outcomes are still reported in the same way.",
        ),
    ),
    "DepthDecay": Entry(
        "ticket",
        "Quality falls as conversations lengthen.",
        (
            "Find the turn at which it drops in the report's quality by turn.",
            "Cut or summarise history before that turn; the guard's memory gate does the former.",
        ),
    ),
    "FeedbackTruncated": Entry(
        "ticket",
        "Tool results or feedback are being cut without the model being told.",
        (
            "Find where the context is cut, using `trimtab trace ID` on an example.",
            "Shorten results by whole fields and mark the cut, or raise the limit.",
        ),
    ),
    "FeedbackStale": Entry(
        "ticket",
        "Many scores are for a version that no longer runs.",
        (
            "Drain or skip the judge's backlog, so that it scores current work.",
            "Keep those scores out of anything that the agent learns from.",
        ),
    ),
    "MemoryPolluted": Entry(
        "ticket",
        "Tasks that cite certain memory items end worse.",
        (
            "Read the items that the alert names, and evict those that are wrong.",
            "Find out how they were admitted, and tighten the admission check.",
        ),
    ),
    "TrafficMissing": Entry(
        "page",
        "An agent is silent at hours at which its history promises traffic. It is a ticket in the "
        "agent's first week.",
        (
            "Check that the agent is running, and that requests reach it.",
            "If it is serving, its events are not arriving: check its client or exporter, and look "
            "for rejects.",
            "If the silence is intended, or the agent was retired, run "
            "`trimtab accept AGENT --alert TrafficMissing`.",
        ),
    ),
    "ScoresMissing": Entry(
        "ticket",
        "A judge or a weighted metric has been silent for far longer than is usual for it.",
        (
            "Check that the judge runs, and that its events are not being rejected. If the agent "
            "sends only scores, check too that it has traffic.",
            "If the judge was retired, run `trimtab accept AGENT --alert ScoresMissing`.",
        ),
    ),
    "ScoresUnjoined": Entry(
        "ticket",
        "Most scores name a turn that is not remembered, so a bad version or slice can hide.",
        (
            "If the judge runs later than the alert's `reach`, raise `limits.turns` to the number "
            "of turns by which it lags.",
            "Otherwise check that each score's `turn` or `trace` is its turn's, and that the turn "
            "is sent first.",
        ),
    ),
    "EventsRejected": Entry(
        "ticket",
        "Bad input keeps arriving, and does not count.",
        (
            "The alert gives the latest reasons. Each reject has its offset and the start of its "
            "input.",
            "Mend the producer, then send the corrected events again.",
        ),
    ),
    "LimitReached": Entry(
        "ticket",
        "There are more names or open tasks than Trimtab may keep, so some are not followed.",
        (
            "Look for a sender that puts an id in the name of an agent, judge, version or gate.",
            "If the names are real, raise the limit that the summary names.",
        ),
    ),
    "EventsLost": Entry(
        "ticket",
        "Records left the log before Trimtab had read them, so counts and baselines lack them.",
        (
            "Find out why workers were down, or behind, for longer than the log keeps records.",
            "If you have the events elsewhere, load them with `trimtab send`.",
        ),
    ),
    "ClockSkew": Entry(
        "ticket",
        "The clock of an agent, a broker or Trimtab's own host is wrong, or was.",
        (
            "The summary says whose and by how much. Mend that machine's time service.",
            "Trimtab carries on meanwhile. An agent without the current client may ignore its "
            "actions, or have its events taken for history.",
        ),
    ),
    "NotWatching": Entry(
        "ticket",
        "A Trimtab process has been unable to watch its agents for over 30 s.",
        (
            "The summary and `/readyz` give the cause, which is usually Kafka or the disk.",
            "Until it is mended, no alert about those agents can be trusted to fire.",
        ),
    ),
    "ConfigsDiffer": Entry(
        "ticket",
        "For two minutes, this worker's config file has not been the one in force everywhere.",
        (
            "Give every worker the file that you mean, then run `trimtab reload`.",
            "Do so before a worker restarts, since it would put its own file in force.",
        ),
    ),
    "StateNotStored": Entry(
        "ticket",
        "Agents are being watched, but what is learnt has not been stored for five minutes.",
        (
            "Mend the changelog topic or the disk, as the summary says.",
            "Nothing is lost while the log keeps the events, but a restart would be slow.",
        ),
    ),
    "RequestsRefused": Entry(
        "ticket",
        "Trimtab has no room for some requests. Its clients try them again.",
        (
            "For too many connections, raise the hard limit on open files, or add workers.",
            "For bodies that stall, look for a sender or a proxy that has hung.",
        ),
    ),
    "Watchdog": Entry(
        "none",
        "Always fires, once for each partition, to prove that alerts can get through.",
        (
            "Route it to a dead man's switch, never to a person.",
            "If it stops, check `/readyz` on each worker, then the broker, then Alertmanager.",
        ),
    ),
}
