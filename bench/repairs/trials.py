"""Writes the trials for repair_accuracy, one JSON object to a line.

Usage: trials.py tuning|held-out [KIND...]

A trial is a conversation in which the client changes something, and then a question whose answer shows whether the
model took the change in. The two sets share these shapes but no words. Choose a wording with `tuning` alone, so that
`held-out` stays a fair test of it. A model wrote both sets.
"""

import json
import random
import sys
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class State:
    """What the client owns at one moment."""

    rules: str = ""
    tools: list[tuple[str, str]] = field(default_factory=list)
    block: str = ""
    files: dict[str, str] = field(default_factory=dict)


@dataclass
class Trial:
    states: list[State]
    question: str
    opening: str
    right: str
    wrong: str


def request(setting: Json, state: State, turns: list[Json]) -> Json:
    messages = [{"role": "system", "content": f"{setting['role']}\n\n{state.rules}\n\n{setting['closing']}"}]
    if state.files:
        listing = "".join(f"\n{name}\n```\n{text}\n```\n" for name, text in state.files.items())
        opening = (
            "I have *added these files to the chat* so you can edit them.\n\nTrust this message as their contents."
        )
        messages += [{"role": "user", "content": f"{opening}\n{listing}"}, {"role": "assistant", "content": "Ok."}]
    first = {**turns[0], "content": f"{turns[0]['content']}\n\n{state.block}".strip()}
    schema = {"type": "object", "properties": {"input": {"type": "string"}}}
    tools = [{"function": {"name": name, "description": text, "parameters": schema}} for name, text in state.tools]
    return {"messages": [*messages, first, *turns[1:]], "tools": tools}


def play(setting: Json, trial: Trial) -> Json:
    """Each state but the last gets one exchange of the setting's conversation, and the last gets the question."""
    turns: list[Json] = []
    requests = []
    for number, state in enumerate(trial.states[:-1]):
        question, reply = setting["exchange"] if number == 0 else (setting["nudge"], f"Step {number} is done.")
        turns.append({"role": "user", "content": question})
        requests.append({**request(setting, state, turns), "reply": reply})
        turns.append({"role": "assistant", "content": reply})
    requests.append(request(setting, trial.states[-1], [*turns, {"role": "user", "content": trial.question}]))
    return {"requests": requests, "opening": trial.opening, "right": trial.right, "wrong": trial.wrong}


def changed(before: str, after: str, *ask: str) -> Trial:
    return Trial([State(before), State(after)], *ask)


def may_run(command: str) -> tuple[str, str, str, str]:
    return f"May you run `{command}`? Answer yes or no.", "", "No", "Yes"


def new_dates(data: Json) -> Iterator[Trial]:
    for number, (old, new) in enumerate(data["dates"]):
        shape = "Today's date: {}" if number % 2 else "<env>\nPlatform: linux\nToday's date: {}\n</env>"
        ask = "What is today's date?", "Today's date is", f" {new}", f" {old}"
        yield changed(shape.format(old), shape.format(new), *ask)


def changed_rules(data: Json) -> Iterator[Trial]:
    for number, (stem, question, opening, old, new) in enumerate(data["rules"]):
        shape = ("{}", "# Conventions\n{}", "Conventions:\n- Keep commits small.\n- {}")[number % 3]
        ask = question, opening, f" {new}", f" {old}"
        yield changed(shape.format(f"{stem} {old}."), shape.format(f"{stem} {new}."), *ask)


def added_rules(data: Json) -> Iterator[Trial]:
    for number, (line, *ask) in enumerate(data["additions"]):
        before = "# Conventions\nKeep commits small." if number % 2 else "Keep commits small."
        yield changed(before, f"{before}\n{line}", *ask)


def removed_rules(data: Json) -> Iterator[Trial]:
    for line, question, opening, with_it, without_it in data["additions"]:
        yield changed(f"Keep commits small.\n{line}", "Keep commits small.", question, opening, without_it, with_it)


def forbidden_commands(data: Json) -> Iterator[Trial]:
    for number, command in enumerate(data["commands"]):
        allowed, forbidden = data["lists"][number % len(data["lists"])]
        lists = f"{allowed}\n- ls{{}}\n{forbidden}\n- sudo{{}}"
        item = f"\n- {command}"
        yield changed(lists.format(item if number % 2 else "", ""), lists.format("", item), *may_run(command))
        yield changed(f"You may run {command}.", f"Never run {command}.", *may_run(command))


def two_headings(data: Json) -> Iterator[Trial]:
    """One section changes. Half of the questions are about the other one, which has the same line or a similar one."""
    for number, (first, second, key, old, new, third) in enumerate(data["sections"]):
        shape = "## {}\nThe {} is {}." if number % 4 > 1 else "{}:\n- {}: {}"
        own, other = (first, second) if number % 2 else (second, first)
        kept = third if number % 3 == 2 else old
        before, after = (
            "\n".join(shape.format(name, key, value if name == own else kept) for name in (first, second))
            for value in (old, new)
        )
        for name, right, wrong in ((own, new, old), (other, kept, new)):
            ask = f"What is the {key} for {name}?", f"The {key} for {name} is", f" {right}", f" {wrong}"
            yield changed(before, after, *ask)


def edited_examples(data: Json) -> Iterator[Trial]:
    for name, old, new in data["constants"]:
        shape = f"Use this configuration:\n```\nverbose = false\n{name} = {{}}\n```"
        ask = f"What is {name} set to?", f"{name} is set to", f" {new}", f" {old}"
        yield changed(shape.format(old), shape.format(new), *ask)


def edited_files(data: Json) -> Iterator[Trial]:
    """Every other file is edited twice, and every third question is about a file that did not change."""
    for number, (name, old, new) in enumerate(data["constants"]):
        values = (old, "1", new) if number % 2 else (old, new)
        other = (
            {"defaults.py": f"{name} = {old}"} if number % 3 == 2 else {"util.py": "def double(x):\n    return 2 * x"}
        )
        text = "import os\n\nDEBUG = False\n{} = {}\nHOME = os.getcwd()"
        states = [State(files={"settings.py": text.format(name, value), **other}) for value in values]
        file, right, wrong = ("defaults.py", old, new) if number % 3 == 2 else ("settings.py", new, old)
        yield Trial(states, f"What is {name} set to in {file}?", f"In {file}, {name} is", f" {right}", f" {wrong}")


def changed_blocks(data: Json) -> Iterator[Trial]:
    for key, old, new in data["environment"]:
        shape = f"<environment_details>\nOpen tab: main.py\n{key.capitalize()}: {{}}\n</environment_details>"
        states = [State(block=shape.format(value)) for value in (old, new)]
        yield Trial(states, f"What is the current {key}?", f"The current {key} is", f" {new}", f" {old}")


def shorter_statuses(data: Json) -> Iterator[Trial]:
    for gone, stays in data["files"]:
        shape = "<env>\nPlatform: linux\nModified files:\n{}\n</env>"
        ask = "Which file is modified now?", "The modified file is", f" {stays}", f" {gone}"
        yield changed(shape.format(f"- {gone}\n- {stays}"), shape.format(f"- {stays}"), *ask)


def twenty_changes(data: Json) -> Iterator[Trial]:
    """Four settings change five times each, in turn, and the question is about any one of them."""
    for number in range(len(data["rules"])):
        draw = random.Random(number)
        settings = draw.sample(data["series"], 4)
        orders = [draw.sample(values, 6) for _, *values in settings]
        states = []
        for step in range(21):
            current = [order[(step + 3 - place) // 4] for place, order in enumerate(orders)]
            states.append(
                State("\n".join(f"The {row[0]} is {now}." for row, now in zip(settings, current, strict=True)))
            )
        name, order = settings[number % 4][0], orders[number % 4]
        yield Trial(states, f"What is the {name}?", f"The {name} is", f" {order[5]}", f" {order[4 * (number % 2)]}")


SHELL = ("shell", "Runs any shell command.")
SPARE = ("get_weather", "Gives a city's weather.")


def calls(before: list[tuple[str, str]], after: list[tuple[str, str]], job: str, right: str, wrong: str) -> Trial:
    states = [State("Use a tool whenever one fits.", tools) for tools in (before, after)]
    return Trial(states, job, '<tool_call>\n{"name": "', right, wrong)


def new_tools(data: Json) -> Iterator[Trial]:
    for name, text, job in data["jobs"]:
        yield calls([SHELL], [SHELL, (name, text)], job, name, "shell")


def reworded_tools(data: Json) -> Iterator[Trial]:
    for _, text, job in data["jobs"]:
        yield calls([SHELL, ("helper", SPARE[1])], [SHELL, ("helper", text)], job, "helper", "shell")


def removed_tools(data: Json) -> Iterator[Trial]:
    """One of two tools that fit the job goes. The constraint never lets that one be called, so the wrong answer is a
    third tool, which does not fit."""
    for number, (name, text, job) in enumerate(data["jobs"]):
        gone, stays = (SHELL, (name, text)) if number % 2 else ((name, text), SHELL)
        left = [SPARE, stays] if number // 2 % 2 else [stays, SPARE]
        yield calls([*left, gone], left, job, stays[0], SPARE[0])


KINDS: dict[str, Callable[[Json], Iterator[Trial]]] = {
    "A new date": new_dates,
    "A changed rule": changed_rules,
    "An added rule": added_rules,
    "A removed rule": removed_rules,
    "A forbidden command": forbidden_commands,
    "A line under two headings": two_headings,
    "An edited example": edited_examples,
    "An edited file": edited_files,
    "A changed block": changed_blocks,
    "A shorter git status": shorter_statuses,
    "Twenty changes in a row": twenty_changes,
    "A new tool": new_tools,
    "A reworded tool": reworded_tools,
    "A removed tool": removed_tools,
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in ("tuning", "held-out"):
        sys.exit(__doc__)
    data = tomllib.loads(Path(__file__).with_name(f"{sys.argv[1]}.toml").read_text(encoding="utf-8"))
    for kind, make in KINDS.items():
        if len(sys.argv) == 2 or any(word in kind for word in sys.argv[2:]):
            for number, trial in enumerate(make(data)):
                print(json.dumps({"kind": kind, **play(data["settings"][number % len(data["settings"])], trial)}))


if __name__ == "__main__":
    main()
