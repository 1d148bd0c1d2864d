"""hearth does not raise a provider's bill, and leaves the client a transcript that is valid without it."""

import contextlib
import copy
import json
import os
import random

import pytest

from tests.upstream.bills import KINDS, Direct, ThroughHearth
from tests.upstream.providers import Anthropic
from tests.upstream.talk import function, prose

MARK = {"cache_control": {"type": "ephemeral"}}
CLEARED = "[Old tool result content cleared]"
SEEDS = range(400 if os.environ.get("HEARTH_TEST_LONG") else 36)


@pytest.fixture(scope="module")
def ways(build, tmp_path_factory):
    with (
        contextlib.closing(Direct()) as direct,
        contextlib.closing(ThroughHearth(build, tmp_path_factory.mktemp("bills"))) as hearth,
    ):
        yield direct, hearth


class Agent:
    """Reads a file in each round, and now and then changes its past as real agents do."""

    def __init__(self, seed, path="/v1/messages", marks="all", thinks=False):
        self.seed, self.path, self.marks, self.thinks = seed, path, marks, thinks
        self.day, self.mode, self.tools = 1, "on", {"read": "Reads.", "shell": "Runs."}
        self.task, self.rounds = prose(f"task {seed}", 30), []  # A round is [thinking, call id, result].

    def change(self, what):
        if what == "date":
            self.day += 1
        elif what == "reminder":
            self.mode = "off" if self.mode == "on" else "on"
        elif what == "add":
            self.tools[f"tool{len(self.rounds)}"] = prose(len(self.rounds), 4)
        elif what == "remove":
            self.tools.pop("shell", None)
        elif what == "reword":
            self.tools["read"] += " Again."
        elif what == "compact":
            self.task, self.rounds = prose(f"summary {self.seed} {len(self.rounds)}", 20), []
        for round_ in self.rounds[: -2 if what == "prune" else 0] + self.rounds[-3:-2] * (what == "prune one"):
            round_[2] = CLEARED
        # Thinking that followed a change is no longer valid, so a client has to leave it out.
        for round_ in self.rounds if what else []:
            round_[0] = []

    def body(self):
        system = f"{prose(self.seed, 10)}\nDate: 2026-03-{self.day:02}\n{prose(f'rules {self.seed}', 90)}"
        opening = [f"<system-reminder>Plan mode is {self.mode}.</system-reminder>", self.task]
        messages = [{"role": "user", "content": [{"type": "text", "text": text} for text in opening]}]
        tools = [function(name) | {"description": words} for name, words in self.tools.items()]
        if self.path != "/v1/messages":
            for _, id, result in self.rounds:
                made = {"id": id, "type": "function", "function": {"name": "read", "arguments": "{}"}}
                messages += [{"role": "assistant", "content": "Fine.", "tool_calls": [made]}]
                messages += [{"role": "tool", "tool_call_id": id, "content": result}]
            tools = [{"type": "function", "function": tool} for tool in tools]
            return {"model": "gpt", "tools": tools, "messages": [{"role": "system", "content": system}, *messages]}
        for thinking, id, result in self.rounds:
            made = {"type": "tool_use", "id": id, "name": "read", "input": {"path": "a"}}
            messages += [{"role": "assistant", "content": [*thinking, {"type": "text", "text": "Fine."}, made]}]
            messages += [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}]
        messages[-1]["content"][-1] |= MARK if self.marks == "all" else {}
        return {
            "model": "claude-big-1",
            "max_tokens": 99,
            "system": [{"type": "text", "text": system} | (MARK if self.marks != "none" else {})],
            "tools": [{"input_schema": tool.pop("parameters"), **tool} for tool in tools],
            "messages": messages,
            **({"thinking": {"type": "adaptive"}} if self.thinks else {}),
        }

    def step(self, way, lines):
        reply = way.post(self.path, self.body())
        thinking = [block for block in reply.get("content", []) if block["type"] == "thinking"]
        id = f"call_{self.seed}_{len(self.rounds)}"
        self.rounds.append([thinking, id, prose(id, lines)])
        return reply


def random_day(seed, way):
    draw = random.Random(seed)
    path = draw.choice(["/v1/messages", "/v1/messages", "/v1/chat/completions"])
    agent = Agent(seed, path, draw.choice(["all", "all", "system", "none"]), thinks=draw.random() < 0.3)
    slowness, restlessness = draw.choice([0, 0.1, 0.4, 1]), draw.choice([0, 0.15, 0.5])
    changes = ["date", "date", "reminder", "add", "remove", "reword", "prune", "prune one", "compact"]
    for _ in range(draw.randint(8, 24)):
        way.pause(draw.choice([400, 4000]) if draw.random() < slowness else draw.randint(1, 200))
        agent.change(draw.choice(changes) if draw.random() < restlessness else None)
        agent.step(way, draw.choice([2, 20, 120]))
    bill, _ = way.take_bill()
    # Taking hearth away strands nobody.
    way.ask_provider(path, agent.body())
    way.take_bill()
    return bill


def test_the_bill_is_lower_in_total_and_never_much_higher(ways):
    bills = {seed: [random_day(seed, way) for way in ways] for seed in SEEDS}
    assert {seed: through / direct for seed, (direct, through) in bills.items() if through > 1.05 * direct} == {}
    direct, through = map(sum, zip(*bills.values(), strict=True))
    print(f"directly {direct:,.0f}, through hearth {through:,.0f}")
    assert through < direct


@pytest.mark.parametrize("pause", [10, 600])
def test_cleared_results_are_not_put_back_if_that_costs_more(ways, pause):
    def day(way):
        agent = Agent(f"cleared {pause}")
        for _ in range(8):
            agent.step(way, 400)
        way.pause(pause)
        agent.change("prune")
        for _ in range(3):
            agent.step(way, 2)
        return way.take_bill()[0]

    assert day(ways[1]) == day(ways[0])


def test_a_repair_ends_once_the_cache_has_expired(ways):
    hearth, agent = ways[1], Agent("expiry")
    provider = hearth.providers[Anthropic]
    for change in (None, None, "date", None):
        agent.change(change)
        agent.step(hearth, 200)
    assert "2026-03-01" in provider.posts[-1].body["system"][0]["text"]
    hearth.pause(400)
    own = agent.body()
    agent.step(hearth, 2)
    assert provider.posts[-1].body == own
    hearth.take_bill()


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/chat/completions"])
def test_a_repaired_request_keeps_the_order_of_all_members(ways, path):
    def backwards(value):
        if isinstance(value, dict):
            if value.get("type") == "tool_result":
                value = value | {"content": [{"type": "text", "text": value["content"]}], "is_error": False}
            return {key: backwards(value[key]) for key in reversed(value) if key != "cache_control"}
        return [*map(backwards, value)] if isinstance(value, list) else value

    class Backwards(Agent):
        def body(self):
            return backwards(super().body()) | (
                {"cache_control": MARK["cache_control"]} if KINDS[path] is Anthropic else {}
            )

    hearth, agent = ways[1], Backwards(f"order {path}", path)
    for change in (None, None, None, "date"):
        agent.change(change)
        own = agent.body()
        agent.step(hearth, 200)
    before, repaired = (post.body for post in hearth.providers[KINDS[path]].posts[-2:])
    assert len(repaired["messages"]) == len(own["messages"]) + 1
    assert json.dumps(repaired["messages"][: len(before["messages"])]) == json.dumps(before["messages"])
    assert json.dumps(repaired["messages"][1:-1]) == json.dumps(own["messages"][1:])
    hearth.take_bill()


@pytest.mark.parametrize("habit", ["window", "clock", "one-shot"])
def test_a_client_whose_prompts_never_repeat_soon_gets_no_more_marks(ways, habit):
    def day(way):
        messages = []
        for turn in range(20):
            messages.append({"role": "user", "content": prose(f"{habit} {turn}", 100)})
            body = {"model": "claude-big-1", "max_tokens": 9, "thinking": {"type": "adaptive"}}
            body["system"] = f"It is 10:{turn:02}." if habit == "clock" else "Be brief."
            body["tools"] = [{"name": habit, "input_schema": {"type": "object"}}]
            body["messages"] = messages[{"window": -3, "clock": 0, "one-shot": -1}[habit] :]
            way.post("/v1/messages", body)
            messages.append({"role": "assistant", "content": "Fine."})
        return way.take_bill()[0]

    assert day(ways[1]) < 1.03 * day(ways[0])


def test_a_mark_is_added_only_where_a_read_is_likely(ways):
    hearth = ways[1]

    def ask(question, system):
        body = {"model": "claude-big-1", "max_tokens": 9, "system": system}
        body["messages"] = [{"role": "user", "content": prose(question, 100)}]
        usage = hearth.post("/v1/messages", copy.deepcopy(body))["usage"]
        return (
            usage["cache_creation_input_tokens"] > 0,
            usage["cache_read_input_tokens"] > 0,
            usage["input_tokens"] > 1000,
        )

    marked = [{"type": "text", "text": prose("marked", 100)} | MARK]
    assert [ask(n, marked) for n in range(2)] == [(True, False, True), (False, True, True)]
    # A head that keeps coming back is worth a mark of hearth's.
    bare = prose("bare", 100)
    assert [ask(n, bare) for n in range(2, 5)] == [(False, False, True), (True, False, True), (False, True, True)]
    hearth.take_bill()
