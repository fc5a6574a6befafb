"""Turns events into rows. This is all that slices cost for each event."""

from math import isnan, nan
from zlib import crc32

from msgspec import msgpack
from xxhash import xxh3_64_intdigest

from trimtab.core.units import HOUR
from trimtab.processors.seams.admitted import CallStep, Scored, ToolStep, Work
from trimtab.processors.slices.batch import (
    PACK_CALL,
    PACK_GROUP,
    PACK_SCORE,
    PACK_TOOL,
    PACK_TURN,
    Batch,
)
from trimtab.processors.slices.directory import Directory
from trimtab.wire.attributes import read_attributes
from trimtab.wire.events import Call, Event, Tool
from trimtab.wire.reports import Counts

EMPTY_REPLY = 0.5  # tokens, since zero has no logarithm
TOGETHER = 30.0  # seconds, within which rows can share one time

_encode = msgpack.Encoder().encode


class RowWriter:
    def __init__(self, batch: Batch, directory: Directory, counts: Counts) -> None:
        self.batch, self._ids, self._counts = batch, directory, counts
        self._shared: tuple[object, ...] = (None,)
        self._digest = 0

    def add_score(self, score: Scored, ts: float, stream: int) -> None:
        batch, group = self.batch, self._group(score, score.attributes, ts, None)
        batch.scores += PACK_SCORE(group, self._ids["model", score.model], stream, score.value)
        batch.rows += 1

    def add_work(self, work: Work, ts: float, setting: int) -> None:
        batch, ids, counts, turn = self.batch, self._ids, self._counts, work.turn
        head = turn or _NO_TURN
        shared = self._group(head, work.attributes, ts, setting)
        model, member = ids["model", work.model], head.member
        inherited = b"" if head.attributes is None else bytes(head.attributes)
        cost, tokens, reply, tools = 0.0, 0, nan, 0
        for step in work.steps:
            group = shared
            if step.member != member or (step.attributes and step.attributes != inherited):
                group = self._own_group(head, work, step, setting)
            failed = step.failed
            latency = nan if failed else step.latency or nan  # a timeout is an error, not slowness
            if isinstance(step, ToolStep):
                tools += 1
                empty = nan if failed or step.size is None else step.size == 0
                batch.tools += PACK_TOOL(
                    group, model, ids["tool", step.tool], failed, latency, empty
                )
            elif not step.cancelled:
                own = model if step.model == work.model else ids["model", step.model]
                batch.calls += PACK_CALL(group, own, 0, failed, latency)
                cost += step.cost or 0.0
                tokens += (step.tokens_in or 0) + (step.tokens_out or 0)
                if step.tokens_out:
                    reply = step.tokens_out
                elif step.tokens_out == 0 and isnan(reply):  # else an embedding, after the reply
                    reply = EMPTY_REPLY
            if failed:
                batch.failures += 1
        batch.rows += 1 + len(work.steps)
        if turn is None or turn.cancelled:
            return
        if turn.error is None:
            cost = cost or work.cost or nan  # calls that come late are billed to the next turn
            amounts = turn.latency or nan, cost, tokens, reply, tools if counts.tools else nan
            batch.turns += PACK_TURN(shared, model, 0, 0.0, *amounts)
        else:
            # If a step has failed too, both would page for one fault.
            failure = nan if counts.calls and any(step.failed for step in work.steps) else 1.0
            batch.turns += PACK_TURN(shared, model, 0, failure, nan, nan, nan, nan, nan)
            batch.failures += 1

    def add_call(self, call: Call, ts: float, setting: int) -> None:
        """Of an agent that sends no turns, where each call stands for one."""
        if call.cancelled:
            return
        batch, failed = self.batch, call.error is not None
        group = self._group(call, self._attributes(call), ts, setting)
        model, known = self._ids["model", call.model], nan if failed else 1.0
        batch.calls += PACK_CALL(group, model, 0, failed, known * (call.latency or nan))
        tokens = (call.tokens_in or 0) + (call.tokens_out or 0)
        amounts = (known * each for each in (call.cost or nan, tokens, call.tokens_out or nan))
        batch.turns += PACK_TURN(group, model, 0, nan, nan, *amounts, nan)
        batch.rows += 2
        batch.failures += failed

    def add_tool(self, tool: Tool, ts: float, setting: int) -> None:
        """Of an agent that sends no turns."""
        if tool.status == "paused" or tool.cancelled:
            return
        batch, failed = self.batch, tool.failed
        group = self._group(tool, self._attributes(tool), ts, setting)
        latency = nan if failed else tool.latency or nan
        empty = nan if failed or tool.size is None else tool.size == 0
        batch.tools += PACK_TOOL(group, 0, self._ids["tool", tool.tool], failed, latency, empty)
        batch.rows += 1
        batch.failures += failed

    def _group(
        self,
        event: Event | Scored,
        attributes: dict[str, str] | None,
        ts: float,
        setting: int | None,
    ) -> int:
        """A score, which has no `setting`, joins the last group if that is its own turn's."""
        batch, ids, trace = self.batch, self._ids, event.trace
        talk, (last, last_ts) = event.conversation or trace, batch.newest
        shared = talk, trace, event.segment, event.version, event.member, attributes
        if attributes is not self._shared[-1] or shared != self._shared:  # scores repeat it
            self._shared, self._digest = shared, xxh3_64_intdigest(_encode(shared))
        digest = self._digest
        if setting is None and digest == last and talk and 0 <= ts - last_ts < TOGETHER:
            return batch.size - 1
        batch.newest = digest, ts
        if trace:
            batch.traces += trace.encode()
        source = crc32(talk.encode()) if talk else (int(ts) * 1021 + batch.size) & 0xFFFFFFFF
        # With the hour, so that values can recur under one constant id too.
        ids.source = source + int(ts // HOUR) if batch.size < batch.meetings else None
        if attributes:
            batch.ids.extend(map(ids.__getitem__, attributes.items()))
        if event.segment:
            batch.ids.append(ids["segment", event.segment])
        if event.version:
            batch.ids.append(ids["version", event.version])
        if event.member:
            batch.ids.append(ids["member", event.member])
        batch.groups += PACK_GROUP(ts, source, len(batch.ids), len(batch.traces), setting or 0)
        if not batch.size:
            batch.since = max(ts, batch.since)  # a late judge must not make every batch overdue
        batch.size += 1
        return batch.size - 1

    def _own_group(self, head: Event, work: Work, step: CallStep | ToolStep, setting: int) -> int:
        own, dropped = read_attributes(step.attributes) if step.attributes else ({}, 0)
        self._counts.dropped_attributes += dropped
        event = Event(
            agent=head.agent,
            trace=head.trace,
            conversation=head.conversation,
            segment=head.segment,
            version=head.version,
            member=step.member or head.member,
        )
        return self._group(event, (work.attributes or {}) | own, step.ts, setting)

    def _attributes(self, event: Event) -> dict[str, str] | None:
        if event.attributes is None:
            return None
        own, dropped = read_attributes(event.attributes)
        self._counts.dropped_attributes += dropped
        return own


_NO_TURN = Event(agent="")
