import pytest

TENANT = {"tenant": "t3", "seats": 40, "trial": False}


class Hostile:
    def tolist(self):
        raise RuntimeError("this tensor is on another device")


def test_a_turn_carries_its_attributes_and_its_work_names_it(wire):
    given = dict(TENANT)
    with wire.tab.turn(attributes=given) as turn:
        given.clear()
        turn.attributes["language"] = "de"
        turn.call("small")
        turn.tool("search")
    call, tool, ended = wire.events()
    assert ended["attributes"] == TENANT | {"language": "de"}
    assert call["turn"] == tool["turn"] == ended["id"]


def test_a_members_turn_and_a_late_score_inherit_them(wire):
    with wire.tab.turn(attributes=TENANT) as whole:
        wire.tab.turn(member="extract", attributes={"seats": 1}).end()
        wire.tab.turn(trace="unrelated").end()
    whole.score(0.5)
    sent = [event.get("attributes") for event in wire.events()]
    assert sent == [TENANT | {"seats": 1}, None, TENANT, TENANT]


@pytest.mark.parametrize(
    "bad",
    [{"x": object()}, {"x": Hostile()}, {"x": "\ud83d"}, {(1, 2): 3}, {"x": "y" * 70_000}],
    ids=["object", "raising", "half an emoji", "key", "long"],
)
def test_an_attribute_that_cannot_be_sent_costs_only_itself(wire, caplog, bad):
    wire.tab.turn(attributes=bad | TENANT).end()
    wire.tab.score(0.5, attributes=bad | TENANT)
    assert [event["attributes"] for event in wire.events()] == [TENANT, TENANT]
    assert "left attributes out of an event" in caplog.text


@pytest.mark.parametrize("bad", [7, object(), {"x": Hostile()}])
def test_an_event_with_no_usable_attribute_is_still_sent(wire, caplog, bad):
    wire.tab.turn(attributes=bad).end()
    assert [event.get("attributes", {}) for event in wire.events()] == [{}]
    assert "left attributes out of an event" in caplog.text


def test_attributes_are_not_blamed_for_another_fields_fault(wire, caplog):
    wire.tab.score(Hostile(), attributes=TENANT)
    wire.tab.score(0.5, attributes=TENANT, agent=7)
    wire.tab.score(0.5, attributes=TENANT, case="x" * 70_000)
    assert (wire.events(), wire.tab.stats.rejected) == ([], 3)
    assert "left attributes out" not in caplog.text
