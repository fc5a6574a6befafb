// An agent that publishes events and follows control over HTTP. Node 20, no packages.
//
//   node agent.mjs [URL] [TURNS]

import { createHash, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const [url = "http://127.0.0.1:8470", turns = "300"] = process.argv.slice(2);
const AGENT = "node-support";
const OWN_KNOBS = { examples: 1, prompt: "v1" };
const MAX_QUEUED = 2000; // events; beyond this the oldest are dropped
const token = process.env.TRIMTAB_AGENT_TOKEN;
const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };

const closing = new AbortController();
const queue = [];
let action = null;

// The service holds each request until there is an action newer than `after`.
async function followControl() {
  while (!closing.signal.aborted) {
    try {
      const signal = AbortSignal.any([closing.signal, AbortSignal.timeout(75_000)]);
      const reply = await fetch(`${url}/v1/control/${AGENT}?after=${action?.seq ?? 0}`, { headers, signal });
      const body = await reply.text();
      if (!reply.ok) throw new Error(`${reply.status} ${body}`);
      const next = body && JSON.parse(body);
      if (next && next.seq > (action?.seq ?? 0)) action = next;
    } catch (error) {
      if (closing.signal.aborted) return;
      console.error(`control: ${error.message}`);
      await sleep(1000);
    }
  }
}

// Every event has an id, so a batch that is sent twice counts once.
async function flush() {
  const batch = queue.splice(0);
  if (batch.length === 0) return;
  try {
    const request = { method: "POST", headers, body: JSON.stringify(batch), signal: AbortSignal.timeout(5000) };
    const reply = await fetch(`${url}/v1/events`, request);
    const receipt = await reply.json();
    if (!reply.ok) throw new Error(receipt.error);
    if (receipt.rejected) console.error("rejected:", receipt.errors);
  } catch (error) {
    console.error(`events: ${error.message}`);
    queue.unshift(...batch);
    queue.splice(0, Math.max(0, queue.length - MAX_QUEUED));
  }
}

async function keepPublishing() {
  while (!closing.signal.aborted) await sleep(100).then(flush);
  await flush();
}

// Fixed once for each turn. The controller's knobs do not apply in shadow, or once expired.
function settings(conversation, attributes) {
  const live = action && Date.now() / 1000 < action.ts + action.ttl;
  const steered = live && !action.shadow;
  const knobs = { ...OWN_KNOBS, ...(steered && action.knobs) };
  const echo = steered ? { arm: "steered", effort: action.effort } : { arm: "unsteered" };
  const rollout = action?.rollout;
  if (!rollout) return { knobs, echo };

  const shareOf = ({ by, shares, share }) => (Object.hasOwn(shares, attributes[by]) ? shares[attributes[by]] : share);
  for (const earlier of rollout.beneath) if (shareOf(earlier) === 1) Object.assign(knobs, earlier.knobs);
  // A promotion, or a fallback that is serving, outlives the action. A trial does not.
  const applies = live || shareOf(rollout) === 1 || rollout.state === "serving";
  const point = createHash("sha256").update(`${AGENT}/${rollout.name}/${conversation}`).digest().readUInt32BE() / 2 ** 32;
  if (applies && point < shareOf(rollout)) {
    return { knobs: { ...knobs, ...rollout.knobs }, echo: { ...echo, arm: rollout.name } };
  }
  return { knobs, echo: { ...echo, arm: live ? "steered" : "unsteered" } };
}

// Stands for the model and its judge: more examples give better answers.
async function answerAndJudge(examples) {
  await sleep(50);
  return 0.45 + 0.05 * examples + 0.05 * Math.random();
}

const background = Promise.all([followControl(), keepPublishing()]);
for (let done = 0; done < Number(turns); done++) {
  const [conversation, attributes] = [randomUUID(), { task: "billing" }];
  const { knobs, echo } = settings(conversation, attributes);
  const value = await answerAndJudge(knobs.examples);
  const turn = randomUUID();
  const common = { agent: AGENT, trace: turn, ts: Date.now() / 1000 };
  queue.push({ ...common, type: "turn", id: turn, conversation, attributes, ...echo });
  queue.push({ ...common, type: "score", id: randomUUID(), turn, value });
  console.log(`examples=${knobs.examples} prompt=${knobs.prompt} conversation=${conversation} score=${value.toFixed(2)}`);
}
closing.abort();
await background;
process.exitCode = queue.length ? 1 : 0;
