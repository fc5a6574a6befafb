"""An agent with tenants, languages, models and tools, and faults that strike some of them."""

import random

from tests.support.engine import DAY, Bench

TENANTS = [f"t{number}" for number in range(8)]
TIERS = dict(zip(TENANTS, ["pro", "free"] * 4, strict=True))


class Tenants(Bench):
    """`faults` are pairs of a slice and changes: a number multiplies a field, or is added to it."""

    def __init__(self, config=None, per_day=600, judged=True, seed=0):
        super().__init__(config)
        self.rng, self.per_day, self.judged = random.Random(seed), per_day, judged
        self.faults, self.languages, self.turns = [], {"en": 5, "de": 4, "ja": 1}, {}

    def live(self, days, **fields):
        for _ in range(round(days * self.per_day)):
            self.turn(**fields)
        return self

    def turn(self, **fields):
        rng, name, tenant = self.rng, f"n{len(self.turns)}", self.rng.choice(TENANTS)
        (language,) = rng.choices(list(self.languages), list(self.languages.values()))
        attributes = {"tenant": tenant, "tier": TIERS[tenant], "language": language}
        attributes |= {"channel": rng.choice(["chat", "voice"]), "request": name}
        model, tool = rng.choice(["alder", "birch"]), rng.choice(["search", "search", "book"])
        facts = self.turns[name] = attributes | {"model": model, "tool": tool}
        hit = {}
        for where, changes in self.faults:
            hit |= changes if where.items() <= facts.items() else {}

        def amount(field, usual):
            return usual * hit.get(field, 1) * rng.lognormvariate(0, 0.4)

        latency, tokens_out = amount("latency", 1), round(amount("reply", 200))
        call = {"model": model, "latency": latency, "tokens_out": tokens_out}
        call |= {"tokens_in": round(amount("prompt", 1000)), "turn": name}
        self.send("call", after=DAY / self.per_day, **call)
        if rng.random() >= hit.get("skipped", 0):
            failed = rng.random() < hit.get("failing", 0.01)
            size = 0 if rng.random() < hit.get("empty", 0.03) else 500
            self.send("tool", turn=name, tool=tool, size=size, status="error" if failed else "ok")
        self.send("turn", id=name, trace=name, latency=latency, attributes=attributes, **fields)
        if self.judged:
            quality = 0.8 - 0.3 * (language == "ja") + hit.get("quality", 0) + rng.gauss(0, 0.1)
            self.score(min(max(quality, 0), 1), turn=name)

    def copy(self, config=...):
        """A twin that carries on from a checkpoint."""
        self.restart()
        twin = Tenants(per_day=self.per_day, judged=self.judged, seed=1)
        twin.now, twin.stored, twin.turns = self.now, dict(self.stored), dict(self.turns)
        twin.config = self.config
        twin.partition.checkpoint = dict
        twin.restart(config)
        return twin

    def strike(self, where, days, **changes):
        self.faults.append((where, changes))
        return self.live(days)

    def opened(self):
        """Each alert as it last stood, in the order in which they opened."""
        fired = (o for o in self.outputs if getattr(o, "state", "") == "firing" and o.agent == "a")
        return list({(o.name, o.since, str(o.labels)): o for o in fired}.values())

    def firing(self):
        return [(alert.name, alert.evidence["where"]) for alert in self.report().alerts]
