"""What the demo must tell, on any runtime."""

import re

SCENES = [
    [r"page ScoreDrift\. Quality for tenant initech .* the rest is unchanged"],
    [
        r"page SharedCause\. Model birch is failing in 3 agents",
        *(f"action {agent}: fallback spare takes" for agent in ("billing", "search", "triage")),
    ],
    [r"ticket RolloutFailed", r"action writer: rollout prompt-v2 rolled back as its quality"],
    [r"ticket JudgeDrift", r"ScoreDrift\. The quality of summariser.* because the judge changed"],
]


def check_story(output, folder):
    """Each scene has its outcome and at most one page. Gives what follows the last."""
    _, *scenes, ending = (" ".join(part.split()) for part in re.split(r".*─{3,}", output))
    for scene, outcomes in zip(scenes, SCENES, strict=True):
        for outcome in outcomes:
            assert re.search(outcome, scene)
        assert len(re.findall(r"\d s page ", scene)) <= 1
    assert "because the agent" not in scenes[-1]
    assert "trimtab-demo.html" in ending
    assert "prompt-v2" in (folder / "trimtab-demo.html").read_text()
    return ending
