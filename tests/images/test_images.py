"""Images from the wire to the backend and the store. The scripted model counts one token for each byte of a file."""

import contextlib
import json
import random
import re
import sqlite3

import pytest
from PIL import Image

from tests.images.talk import APIS, Turn, call_and_result, data_url, file_of, part, post, user

LABEL = r"\[image [0-9a-f]{32}\]"
PLACEHOLDER = "which this model cannot read"
URLS = {
    "chat": {"type": "image_url", "image_url": {"url": "https://pictures.invalid/a.png"}},
    "messages": {"type": "image", "source": {"type": "url", "url": "https://pictures.invalid/a.png"}},
    "responses": {"type": "input_image", "image_url": "https://pictures.invalid/a.png"},
}


def noise(seed, side=16):
    return Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(side * side * 3))


ONE, TWO, SMALL = file_of(noise(1)), file_of(noise(2)), file_of(noise(3, 8))


def with_sight(daemon, sees=True):
    marker = daemon.script.with_name("script.jsonl.sees")
    marker.touch() if sees else marker.unlink()
    return daemon.restart()


@pytest.fixture
def seeing(serve):
    return with_sight(serve(scripted=True))


def turn(daemon, api, messages, **options):
    daemon.say("I have looked at that, and I see nothing that calls for a remark of any kind.")
    return Turn(daemon, api, messages, **options)


def stored(daemon, query="SELECT file FROM images ORDER BY number"):
    with contextlib.closing(sqlite3.connect(daemon.state / "hearth.db")) as database:
        return [row[0] for row in database.execute(query)]


def refusal(response):
    return response.status_code, response.json()["error"]["message"]


@pytest.mark.parametrize("api", APIS)
def test_images_keep_their_places_and_later_turns_are_hits(seeing, api):
    first = turn(seeing, api, [user(api, "Compare", SMALL, "with", TWO, "please.")])
    assert re.search(f"user\nCompare{LABEL}with{LABEL}please\\.<", first.prompt)
    assert first.prompt.endswith("assistant\n")
    assert not first.notes
    assert 0 < first.row["prompt_tokens"] - len(SMALL + TWO) < 50

    second = turn(seeing, api, [*first.history, user(api, "Look again."), *call_and_result(api, "Shot:", ONE)])
    second.assert_hit_after(first)
    assert re.search(f"<tool_response>\nShot:{LABEL}\n</tool_response>", second.prompt)
    assert 0 < second.row["new_tokens"] - len(ONE) < 100

    third = turn(seeing.restart(), api, [*second.history, user(api, "And now?")])
    third.assert_hit_after(second)
    assert third.row["computed_tokens"] < 20
    session = seeing.get(f"sessions/{third.row['session']}")
    assert session["context_tokens"] == third.row["prompt_tokens"] + third.row["output_tokens"] - 1
    assert stored(seeing) == [SMALL, TWO, ONE]


def test_a_lost_image_is_booked_at_its_real_size_and_a_new_one_is_not(serve):
    daemon = with_sight(serve("--disk-cache", "0", scripted=True))
    first = turn(daemon, "chat", [user("chat", ONE, "What?")])
    second = turn(daemon.restart(), "chat", [*first.history, user("chat", SMALL, "And this?")])
    assert second.row["cached_tokens"] == 0
    assert second.row["recomputed_tokens"] == first.row["prompt_tokens"] + first.row["output_tokens"] - 1


def test_counting_uses_what_the_server_has_counted(seeing):
    first = turn(seeing, "messages", [user("messages", ONE, "What?")])
    messages = [*first.history, user("messages", "Why?")]
    counted = seeing.http.post("/v1/messages/count_tokens", json={"messages": messages}).json()
    assert counted["input_tokens"] == turn(seeing, "messages", messages).row["prompt_tokens"]


def test_a_breakpoint_after_an_image_covers_it(seeing):
    marked = part("messages", ONE) | {"cache_control": {"type": "ephemeral"}}
    usage = turn(seeing, "messages", [user("messages", "See:", marked)]).body["usage"]
    assert usage["cache_creation_input_tokens"] > len(ONE)
    assert usage["input_tokens"] < 10


def test_another_image_in_the_past_is_read_and_explained(seeing):
    def conversation(file):
        return [user("chat", "Take a look."), *call_and_result("chat", file)]

    first = turn(seeing, "chat", conversation(ONE), headers={"x-session-id": "a"})
    messages = [*conversation(TWO), first.history[-1], user("chat", "Sure?")]
    second = turn(seeing, "chat", messages, headers={"x-session-id": "a"})
    [old], [new] = re.findall(LABEL, first.prompt), re.findall(LABEL, second.prompt)
    assert old != new
    assert second.row["cause"] == "messages_changed"
    assert second.row["new_tokens"] > len(TWO) - 100
    divergence = seeing.get(f"requests/{second.row['id']}/explanation")["divergence"]
    assert (divergence["held"], divergence["received"]) == (old, new)


def test_a_typed_label_is_text(seeing):
    first = turn(seeing, "chat", [user("chat", ONE)])
    [label] = re.findall(LABEL, first.prompt)
    typed = turn(seeing, "chat", [user("chat", label), first.history[-1], user("chat", "More.")])
    assert label in typed.prompt
    assert typed.row["prompt_tokens"] < len(ONE) / 2


def test_the_response_cache_never_answers_for_an_image(serve):
    daemon = with_sight(serve("--response-cache", "exact", scripted=True))
    for file in (ONE, TWO):
        assert turn(daemon, "chat", [user("chat", file, "What?")]).row["response_cache"] == "bypass"


PARTS_ONLY = (
    "<|im_start|>{% for m in messages %}{{ m.role }}: {% for p in m.content %}{% if p.type == 'text' %}"
    "{{ p.text | trim }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def with_template(serve, tmp_path, source):
    (tmp_path / "template.jinja").write_text(source)
    return with_sight(serve("--chat-template", tmp_path / "template.jinja", scripted=True))


def test_a_template_that_wants_parts_gets_images_but_not_from_text(serve, tmp_path):
    daemon = with_template(serve, tmp_path, PARTS_ONLY)
    first = turn(daemon, "chat", [user("chat", "qzimage", ONE, TWO, "qzimage")])
    assert re.fullmatch(rf"<\|im_start\|>user: qzimage{LABEL}{LABEL}qzimage<\|im_end\|>\nassistant:", first.prompt)
    turn(daemon, "chat", [*first.history, user("chat", "More.")]).assert_hit_after(first)


def test_a_template_that_drops_an_image_is_an_error(serve, tmp_path):
    daemon = with_template(serve, tmp_path, PARTS_ONLY.replace("| trim", "| replace('image', '')"))
    status, message = refusal(post(daemon, "chat", [user("chat", "See:", ONE)]))
    assert (status, "leaves out an image" in message) == (400, True)


def test_each_kind_of_good_file_is_taken(seeing):
    picture = noise(4, 9)
    files = [file_of(picture.convert(mode)) for mode in ("RGBA", "P", "1", "I;16")]
    files += [file_of(picture.convert(mode), "JPEG") for mode in ("RGB", "L", "CMYK")]
    files += [file_of(picture, "JPEG", progressive=True), file_of(picture, "GIF", comment="A comment.")]
    files += [file_of(picture, "GIF", save_all=True, append_images=[noise(5, 9)], loop=0)]
    assert len(re.findall(LABEL, turn(seeing, "chat", [user("chat", *files)]).prompt)) == len(files)


def bad_files():
    large = noise(6, 64)
    for kind in ("PNG", "JPEG", "GIF"):
        file = file_of(large, kind)
        for length in (12, len(file) * 3 // 4):
            yield file[:length], 400, f"the {kind} image is damaged or cut short"
    yield ONE[:-12], 400, "its end is missing"
    yield ONE[:200] + b"\0\0" + ONE[202:], 400, "the PNG image is damaged"
    yield file_of(large, "WEBP"), 400, "WebP images are not supported"
    yield b"RIFF\0\0\0\0WAVEfmt ", 400, "not a PNG, JPEG or GIF image"
    yield b"", 400, "not a PNG, JPEG or GIF image"
    yield file_of(Image.new("1", (9000, 6000))), 413, "9000x6000 pixels"
    yield ONE + bytes(21 << 20), 413, "over the limit of 20"
    yield {"type": "image_url", "image_url": {"url": "data:image/png;base64,!!!!"}}, 400, "not base64"
    yield {"type": "image_url", "image_url": {"url": "data:image/svg+xml,<svg/>"}}, 400, "data:TYPE;base64,DATA"


def test_a_bad_image_is_refused_by_name(seeing):
    for file, wanted_status, cause in bad_files():
        status, message = refusal(post(seeing, "chat", [user("chat", "See:", file, ONE)]))
        assert message.startswith("messages[0].content[1].image_url.url: "), message
        assert (status, cause in message) == (wanted_status, True), message
    assert not stored(seeing)
    assert not seeing.rows()


def test_an_image_that_is_elsewhere_or_misplaced_is_refused(seeing):
    uploaded = {"type": "input_image", "file_id": "file-1"}
    in_system = [{"role": "system", "content": [part("chat", ONE)]}, user("chat", "Hi.")]
    for api, messages, beginning in [
        ("chat", [user("chat", URLS["chat"])], "messages[0].content[0].image_url.url: hearth fetches no URL"),
        ("messages", call_and_result("messages", URLS["messages"]), "messages[1].content[0].content[0].source.url: "),
        ("responses", [user("responses", URLS["responses"])], "input[0].content[0].image_url: hearth fetches no URL"),
        ("responses", call_and_result("responses", uploaded), "input[1].output[0].file_id: hearth keeps no uploaded"),
        ("chat", [user("chat", URLS["chat"]), *call_and_result("chat", "Done.")], "messages[0].content[0]"),
        ("chat", in_system, "messages[0].content[0].image_url.url: an image can stand only in a user's message"),
    ]:
        status, message = refusal(post(seeing, api, messages))
        assert (status, message[: len(beginning)]) == (400, beginning)


@pytest.mark.parametrize("api", APIS)
def test_a_session_moves_between_a_model_that_sees_and_one_that_does_not(serve, api):
    daemon = serve(scripted=True)
    blind = turn(daemon, api, [user(api, "Two:", ONE, URLS[api], b"broken")])
    assert blind.prompt.count(PLACEHOLDER) == 3
    assert "was replaced by a placeholder" in blind.notes
    assert not stored(daemon)

    seen = turn(with_sight(daemon), api, [*blind.history, user(api, "And now?")])
    assert (len(re.findall(LABEL, seen.prompt)), seen.prompt.count(PLACEHOLDER)) == (1, 2)
    assert "hearth fetches no URL" in seen.notes
    assert post(daemon, api, [*seen.history, user(api, URLS[api])]).status_code == 400

    again = turn(with_sight(daemon, False), api, [*seen.history, user(api, "And now?")])
    assert again.prompt.startswith(blind.prompt)
    assert not re.search(LABEL, again.prompt)


def test_a_stored_response_refers_to_its_image(seeing):
    first = turn(seeing, "responses", [user("responses", ONE, "What?")])
    assert not any(data_url(ONE)[100:140].encode() in piece for piece in stored(seeing, "SELECT bytes FROM pieces"))
    items = seeing.http.get(f"/v1/responses/{first.body['id']}/input_items").json()
    assert items["data"][0]["content"][0]["image_url"] == data_url(ONE)
    second = turn(seeing, "responses", [user("responses", "Why?")], previous_response_id=first.body["id"])
    second.assert_hit_after(first)


def act(daemon, path, **body):
    response = daemon.http.post(f"/hearth/v1/{path}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def managed_turn(daemon, session, *pieces):
    daemon.say("Seen.")
    reply = act(daemon, f"sessions/{session}/turns", messages=[user("chat", *pieces)])
    return daemon.row(reply["id"]), daemon.prompt(reply["id"])


def test_a_managed_session_keeps_its_images_until_the_last_copy_is_erased(seeing):
    session = act(seeing, "sessions")["id"]
    first, prompt = managed_turn(seeing, session, "See:", ONE, "Well?")
    [label] = re.findall(LABEL, prompt)
    assert PLACEHOLDER in managed_turn(with_sight(seeing, False), session, "Still?")[1]

    export = seeing.get(f"sessions/{session}/export")
    picture = {"type": "image_url", "image_url": {"url": data_url(ONE)}}
    assert export["messages"][0] == user("chat", "See:", picture, "Well?")
    with_sight(seeing)
    copies = [act(seeing, "sessions", **export)["id"], act(seeing, f"sessions/{session}/fork")["id"]]
    seeing.http.delete(f"/hearth/v1/sessions/{session}").raise_for_status()
    for copy in copies:
        assert stored(seeing) == [ONE]
        row, prompt = managed_turn(seeing, copy, "Again.")
        assert f"See:{label}Well?" in prompt
        assert row["prompt_tokens"] > first["prompt_tokens"]
        seeing.http.delete(f"/hearth/v1/sessions/{copy}").raise_for_status()
    assert not stored(seeing)
    assert not any(ONE[100:140] in file.read_bytes() for file in seeing.state.glob("hearth.db*"))


def test_a_summary_is_written_with_the_images_in_sight(seeing):
    session = act(seeing, "sessions", messages=[user("chat", ONE), {"role": "assistant", "content": "Noise."}])["id"]
    managed_turn(seeing, session, "Sure?")
    seeing.say("We looked at noise.")
    done = act(seeing, f"sessions/{session}/compact")
    assert re.search(LABEL, seeing.prompt(done["request"]))
    assert done["tokens_before"] > len(ONE) > done["tokens_after"]
    assert not re.search(LABEL, managed_turn(seeing, session, "Go on.")[1])


def test_tenants_share_no_image(serve, tmp_path):
    (tmp_path / "config.toml").write_text('[tenants.guest]\nkey = "guest-key-0123456789"\n')
    (tmp_path / "config.toml").chmod(0o600)
    daemon = with_sight(serve("--config", tmp_path / "config.toml", scripted=True))
    own = turn(daemon, "chat", [user("chat", ONE)])
    guests = post(daemon, "chat", [user("chat", ONE)], 1, {"authorization": "Bearer guest-key-0123456789"})
    assert guests.json()["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert stored(daemon) == [ONE, ONE]
    daemon.http.delete(f"/hearth/v1/sessions/{own.row['session']}").raise_for_status()
    assert stored(daemon, "SELECT tenant FROM images") == ["guest"]


def test_clients_are_told_that_the_model_sees(serve):
    def what_clients_get(daemon):
        opencode = daemon.cli("launch", "opencode", "--print").stdout
        for agent in ("pi", "qwen"):
            daemon.cli("launch", agent, "--print")
        files = [(daemon.state / name).read_text() for name in ("pi-provider.ts", "qwen-settings.json")]
        return ['"image"' in text for text in (opencode, *files, json.dumps(daemon.http.get("/v1/models").json()))]

    daemon = serve(scripted=True)
    assert what_clients_get(daemon) == [False] * 4
    assert what_clients_get(with_sight(daemon)) == [True] * 4
