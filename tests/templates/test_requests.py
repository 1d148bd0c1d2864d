"""Which template a model gets, what a request can tell it, and what happens when hearth cannot follow it."""

import json

import pytest

from tests.e2e.daemon import Daemon
from tests.e2e.test_lifecycle import refusal_of
from tests.templates.corpus import render, source_of
from tests.templates.test_every_template import CHAT, SYSTEM, TOOLS, round_trip

OWN = """{% if greeting %}{{ greeting }}
{% endif %}
{% for message in messages %}
{% if message.content == "Forbidden." %}{{ raise_exception("That may not be said.") }}{% endif %}
<|{{ message.role }}|>{{ message.content }}<|done|>
{% endfor %}
{% if add_generation_prompt %}<|assistant|>{% endif %}"""
FIELDS = {"chat/completions": {"max_tokens": 1}, "messages": {"max_tokens": 1}, "responses": {"max_output_tokens": 1}}


def post(daemon, messages=CHAT[:1], route="chat/completions", **fields):
    body = {"model": "any", "input" if route == "responses" else "messages": messages} | FIELDS[route] | fields
    return daemon.http.post(f"/v1/{route}", json=body)


def prompt_of(daemon, *arguments, **fields):
    return daemon.prompt(post(daemon, *arguments, **fields).raise_for_status().headers["request-id"])


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_stands_in_for_the_models_template(serve, model_for, tmp_path, start, line_end):
    file = tmp_path / "my template.jinja"
    file.write_bytes((start + OWN.replace("\n", line_end)).encode())
    daemon = serve("--chat-template", file, model=model_for(source="{{ nonsense <|done|>"))
    assert prompt_of(daemon, CHAT) == render(OWN, CHAT)
    assert f"template for model: it follows {file}" in daemon.cli("doctor", check=False).stdout


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("<|done|>\n\n{% if %}", "(chat_template.jinja): line 3"),
        ("<|done|>\n{% include '/etc/passwd' %}", "line 2"),
        ("<|done|>{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "line 1"),
        ("<|done|>Hello.", "no place for a user's message"),
        ("{% for m in messages %}{{ loop.index }}. {{ m.content }}<|done|>{% endfor %}", "depends on the whole"),
    ],
)
def test_a_template_that_cannot_be_followed_is_refused(build, model_for, tmp_path, source, words):
    assert words in refusal_of(Daemon(build, model_for(source=source), tmp_path))


def test_what_a_template_refuses_is_an_error_and_is_not_stored(serve, model_for):
    daemon = serve(model=model_for(source=OWN))
    reply = post(daemon, [{"role": "user", "content": "Forbidden."}])
    assert (reply.status_code, "line 4: That may not be said." in reply.text) == (400, True)
    assert "no place for tool calls" in post(daemon, [CHAT[0], *round_trip(1, "read")]).text
    assert "no place for them" in post(daemon, tools=TOOLS, tool_choice="required").text
    assert daemon.get("sessions")["sessions"] == []


@pytest.mark.parametrize("route", FIELDS)
def test_variables_reach_the_template_as_the_clients_text(serve, model_for, route):
    daemon = serve(model=model_for(source=OWN))
    plain = post(daemon, CHAT, route)
    for greeting in ("Hello.", "<|done|>"):
        reply = post(daemon, CHAT, route, chat_template_kwargs={"greeting": greeting})
        assert daemon.prompt(reply.headers["request-id"]) == render(OWN, CHAT, greeting=greeting)
        sizes = [daemon.get(f"requests/{one.headers['request-id']}")["prompt_tokens"] for one in (reply, plain)]
        assert sizes[0] == sizes[1] + len(greeting) + 1


def test_a_hand_written_format_gives_way_to_a_variable_that_only_the_template_knows(serve, model_for):
    source = "{{ greeting }}" + source_of("qwen3")
    daemon = serve(model=model_for(source=source))
    assert daemon.get("status")["chat_format"] == "qwen3"
    assert prompt_of(daemon, chat_template_kwargs={"greeting": "Hi."}) == render(source, CHAT[:1], greeting="Hi.")


OFF = [
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"chat_template_kwargs": {"thinking": False}},
    {"enable_thinking": False},
    {"think": False},
    {"thinking": {"type": "disabled"}},
    {"reasoning": {"effort": "none"}},
    {"reasoning": {"enabled": False}},
    {"reasoning_effort": "none"},
]


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("laguna_v3", {"enable_thinking": True}, {"enable_thinking": False}),
        ("gemma4_v10", {"enable_thinking": True}, {"enable_thinking": False}),
        ("MiniMax-M3", {"thinking_mode": "enabled"}, {"thinking_mode": "disabled"}),
        ("mistral_medium_3_5_v2", {"reasoning_effort": "high"}, {"reasoning_effort": "none"}),
        ("gptoss", {}, {"reasoning_effort": "low"}),
    ],
)
def test_every_spelling_of_the_switch_reaches_each_templates_own(serve, model_for, name, on, off):
    daemon, source = serve("--stability", "exact", model=model_for(name)), source_of(name)
    assert prompt_of(daemon) == prompt_of(daemon, route="responses") == render(source, CHAT[:1])
    assert prompt_of(daemon, route="messages") == render(source, CHAT[:1], **off)
    for route in FIELDS:
        for fields in OFF:
            assert prompt_of(daemon, route=route, **fields) == render(source, CHAT[:1], **off), fields
        for fields in [{"thinking": {"type": "enabled"}}, {"think": True}, {"reasoning": {"enabled": True}}]:
            assert prompt_of(daemon, route=route, **fields) == render(source, CHAT[:1], **on), fields


@pytest.mark.parametrize(
    ("name", "variable", "words"),
    [
        ("gptoss", "reasoning_effort", {"minimal": "low", "medium": "medium", "max": "high"}),
        ("glm5_3_flash", "reasoning_effort", {"minimal": "low", "medium": "high", "xhigh": "max"}),
        ("muse_glimmer_v2", "reasoning_strength", {"low": "low", "high": "high"}),
    ],
)
def test_an_effort_becomes_the_templates_nearest_word(serve, model_for, name, variable, words):
    daemon = serve("--stability", "exact", model=model_for(name))
    for asked, word in words.items():
        wanted = render(source_of(name), [SYSTEM, CHAT[0]], **{variable: word})
        assert prompt_of(daemon, [SYSTEM, CHAT[0]], reasoning_effort=asked) == wanted


def test_a_change_of_effort_is_appended_in_the_templates_words(serve, model_for):
    daemon = serve(model=model_for("gptoss"), scripted=True)
    daemon.say("<|channel|>final<|message|>Text 1.")
    before = prompt_of(daemon, reasoning_effort="high", max_tokens=99)
    after = prompt_of(daemon, CHAT[:3], reasoning_effort="low")
    assert "For the next reply: Reasoning: low<|end|>" in after.removeprefix(before)
    assert after.startswith(before)


@pytest.mark.parametrize("name", ["gptoss", "MiniMax-M2", "muse_glimmer_v2"])
def test_a_prefill_goes_on_as_text(serve, model_for, name):
    daemon = serve(model=model_for(name), scripted=True)
    daemon.say(" blue.")
    reply = post(daemon, [CHAT[0], {"role": "assistant", "content": "It is"}], "messages", max_tokens=20)
    assert [(block["type"], block["text"]) for block in reply.json()["content"]] == [("text", " blue.")]


@pytest.mark.parametrize("name", ["gptoss", "glm4_7", "MiniMax-M3", "lfm2_2_5_v3", "mistral_medium_3_5_v2", "inkling"])
def test_a_random_model_is_held_to_a_required_call(serve, model_for, name):
    schema = {"type": "object", "properties": {"mode": {"enum": ["a", "b"]}}, "required": ["mode"]}
    tools = [{"function": {"name": "set", "parameters": schema | {"additionalProperties": False}}}]
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "thinking_budget": 3, "seed": 1}
    reply = post(serve(model=model_for(name)), max_tokens=600, **fields).json()
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) in ({"mode": "a"}, {"mode": "b"})


@pytest.mark.parametrize("name", ["MiniMax-M2", "mistralai-Mistral-Nemo-Instruct-2407", "HuggingFaceTB-SmolLM3-3B"])
def test_a_switch_in_the_instructions_counts_only_where_the_template_looks_for_it(serve, model_for, name):
    daemon = serve(model=model_for(name))
    messages = [SYSTEM | {"content": "See src/no_think.py"}, *CHAT[:3]]
    prompt = prompt_of(daemon, messages, enable_thinking=name != "MiniMax-M2")
    assert "qz" not in prompt
    assert prompt.rstrip().endswith("[/INST]" if "Nemo" in name else "</think>")


def test_a_reply_that_declines_to_think_shows_no_tag(serve, model_for):
    daemon = serve(model=model_for("MiniMax-M3"), scripted=True)
    daemon.say("</mm:think>Hello.")
    assert post(daemon, max_tokens=99).json()["choices"][0]["message"]["content"] == "Hello."


@pytest.mark.parametrize("name", ["gptoss", "glm4_7", "muse_glimmer_v2", "qwen3_coder"])
def test_a_sessions_first_tools_and_later_ones_are_all_offered(serve, model_for, name):
    daemon, rules = serve(model=model_for(name), scripted=True), SYSTEM | {"content": "Keep to the rule.\n" * 200}
    messages = [rules, CHAT[0]]
    for count in range(3):
        daemon.say("Fine.")
        reply = post(daemon, messages, tools=TOOLS[:count], max_tokens=99, enable_thinking=False).json()
        prompt = daemon.prompt(reply["id"])
        assert prompt.count("Ünï.") == count
        assert "qz" not in prompt
        assert count == 0 or '"self", "user"' not in prompt.split("Ünï.")[-1]
        messages += [reply["choices"][0]["message"], CHAT[2]]


def test_empty_arguments_are_no_arguments(serve, model_for):
    call, result = round_trip(1, "read")
    call["tool_calls"][0]["function"]["arguments"] = ""
    assert "<tool_call>read</tool_call>" in prompt_of(serve(model=model_for("glm4_7")), [CHAT[0], call, result])


def test_pythons_escapes_are_read(serve, model_for):
    daemon = serve(model=model_for("lfm2_2_5_v3"), scripted=True)
    daemon.say(r"</think><|tool_call_start|>[read(path='C:\users \x41\u00e9\U0001f525\d')]<|tool_call_end|>")
    [call] = post(daemon, tools=TOOLS, max_tokens=999).json()["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"path": r"C:\users Aé🔥\d"}


@pytest.mark.parametrize("budget", [-1, "many"])
def test_messages_refuses_a_wrong_thinking_budget(serve, budget):
    reply = post(serve(), route="messages", thinking={"type": "enabled", "budget_tokens": budget})
    assert (reply.status_code, "thinking.budget_tokens" in reply.text) == (400, True)


@pytest.mark.parametrize("value", [False, "none"])
def test_a_field_without_a_name_is_no_thinking_switch(serve, model_for, value):
    daemon = serve(model=model_for("qwen3_6_v2"))
    assert prompt_of(daemon, **{"": value}) == prompt_of(daemon) != prompt_of(daemon, enable_thinking=False)
