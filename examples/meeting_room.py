"""A meeting-room assistant whose scripted model makes the mistakes that real ones make.

python examples/meeting_room.py                          # the guard alone
python examples/meeting_room.py http://127.0.0.1:8470    # reporting to `trimtab serve`
"""

import contextlib
import sys
from typing import Annotated, Literal

from msgspec import Meta

import trimtab
from trimtab.client.guard import Budget, Guard, current_step, tool

Screen = Literal["main", "side"]
SCREENS = {"big screen": "main", "small screen": "side"}


@tool(aliases={"screen": SCREENS, "language": {"English": "en_US", "Chinese": "zh_CN"}})
def set_language(screen: Screen, language: Literal["en_US", "zh_CN"]) -> str:
    """Change the language of a screen's menus."""
    current_step().state[screen] = language
    return f"The {screen} screen is now in {language}."


@tool(idempotent=True)
def set_volume(level: Annotated[int, Meta(ge=0, le=100)]) -> str:
    """Set the loudspeakers' volume."""
    current_step().state["volume"] = level
    return f"The volume is {level}."


@tool(ask={"percent": "How bright should the lights be?"})
def set_lights(percent: Annotated[int, Meta(ge=0, le=100)]) -> str:
    """Dim or raise the lights."""
    current_step().state["lights"] = percent
    return f"The lights are at {percent}%."


@tool(effect="dangerous")
def restart(screen: Screen) -> str:
    """Restart a screen, which ends any call on it."""
    return f"The {screen} screen is restarting."


KEYWORDS = {"restart": "power", "screen": "display", "volume": "sound", "lights": "lights"}

guard = Guard(
    {"display": [set_language], "sound": [set_volume], "lights": [set_lights], "power": [restart]},
    classify=lambda request: next((KEYWORDS[w] for w in KEYWORDS if w in request.lower()), None),
    budget=Budget(calls=4, tools=4),
)

# What the user says, and then each call that the model will try until one is settled.
SCRIPT = [
    ("Lights to 80", ("set_lights", {"percent": 80})),
    ("Volume 30", ("set_volume", {"level": "30"})),
    ("Put the big screen in Chinese", ("set_language", {"screen": "main", "language": "zh_CN"})),
    ("Order us some pizza",),
    ("Volume right up", ("set_volume", {"level": 999}), ("set_volume", {"level": 100})),
    ("Volume 40, ouch", ("set_volume", {"level": 40})),
    ("Change the lights", ("set_lights", {})),
    ("Lights to 40", ("set_lights", {"percent": 40})),
    ("Small screen in Chinese too", ("set_language", {"screen": "Side", "language": "Chinese"})),
    ("Restart the small screen", ("restart", {"screen": "side"})),
    ("Volume 35", ("restart", {"screen": "main"}), ("set_volume", {"level": 35})),
    ("Small screen in English", ("set_language", {"screen": "side", "language": "en_US"})),
    ("Lights to 60", ("set_lights", {"percent": 60})),
    ("Small screen back to Chinese", ("set_language", {"screen": "side", "language": "zh_CN"})),
    ("Volume 20", ("set_volume", {"level": 20})),
    (
        "Switch the big screen to English",
        ("set_language", {"screen": "big screen", "language": "English", "level": 20}),
    ),
]


def reply(task, model):
    """A real model would be given the request, `task.history` and `task.tools`."""
    while task.proceed():
        name, args = next(model)
        result = task.call(name, args)
        if result.status == "confirm":
            print(f"      {name}({result.args})? The user agrees.")
            result = task.call(name, result.args, confirmation=result.confirmation)
        if result.status not in ("retry", "blocked"):
            return result.value or result.message
        print(f"      back to the model: {result.text}")
        if "mode" in task.verdicts:
            return "I cannot change anything just now."
    return task.refusal or task.stopped


def main(url=None):
    tab = trimtab.connect(url, agent="meeting-room") if url else None
    if tab:
        tab.ready()
    history, room = [], {}
    for index, (request, *calls) in enumerate(SCRIPT, 1):
        print(f"{index:2} >  {request}")
        with tab.turn(conversation="monday", index=index) if tab else contextlib.nullcontext():
            task = guard.begin(request, history, state=room)
            answer = reply(task, iter(calls))
        print(f"   <  {answer}")
        history.append((task.intent, (request, answer)))
        room = task.state
    print(
        f"\nTurn {index} saw {len(task.history)} of {index - 1} earlier turns, and the gates said:"
    )
    for gate, verdict in task.verdicts.items():
        print(f"  {gate:13}{verdict}")
    print(f"The room: {room}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
