"""A little history with a repair and a miss in it, whose text would do harm if it were not kept as text."""

TITLE = '=1+1,"<img src=x onerror=alert(1)>" \x1b[2J\x9b'


def ask(daemon, system, *texts, **headers):
    """The ledger's row, with the text of the reply under "reply"."""
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    body = {"messages": [{"role": "system", "content": system}, *turns], "max_tokens": 1, "temperature": 0}
    reply = daemon.http.post("/v1/chat/completions", json=body, headers=headers).json()
    return {**daemon.row(reply["id"]), "reply": reply["choices"][0]["message"]["content"]}


def make_history(daemon):
    story = "\n".join(f"Line {number} of the story." for number in range(100))
    system = "Be brief, and answer in plain words.\nColour: {}"
    texts = [TITLE, "Yes.", story]
    texts += [ask(daemon, system.format("red"), *texts)["reply"], "Go"]
    ask(daemon, system.format("blue"), *texts)
    return ask(daemon, system.format("<b>green</b>"), *texts, **{"hearth-stability": "exact"})
