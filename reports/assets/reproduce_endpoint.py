#!/usr/bin/env python3
"""Sends the requests in case.json, all at once, and looks for the fault in their replies.

    python3 reproduce.py http://localhost:8000 [MODEL]

A key is read from SERVER_API_KEY. Exits 1 if any trial shows the fault, 0 if none does, 2 if the
server could not be asked, and 3 if only a reader can tell.
"""

import http.client
import json
import os
import sys
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Reply(NamedTuple):
    reasoning: str = ""
    content: str = ""
    calls_a_tool: bool = False

    def plus(self, chunk: dict[str, Any]) -> "Reply":
        if chunk.get("error"):
            raise ConnectionError(chunk["error"])
        choice = (chunk.get("choices") or [chunk])[0]  # Ollama's own API has no choices
        text = choice.get("text") or choice.get("response")
        part = choice.get("delta") or choice.get("message") or {"content": text}
        thought = part.get("reasoning_content") or part.get("reasoning") or part.get("thinking")
        return Reply(
            self.reasoning + (thought or ""),
            self.content + (part.get("content") or ""),
            self.calls_a_tool or bool(part.get("tool_calls")),
        )

    def text(self) -> str:
        return self.reasoning + self.content

    def answer(self) -> str:
        return self.content.rpartition("</think>")[2].partition("<think>")[0]


def ends_in_repeats(text: str, at_least: int = 32) -> bool:
    data = text.encode(errors="replace")
    for period in range(1, 2001):
        length = max(at_least, 4 * period)
        if length <= len(data) and data[period - length :] == data[-length:-period]:
            return True
    return False


def shows(sign: dict[str, str], reply: Reply) -> bool:
    return {
        "repeats": ends_in_repeats(reply.text()),
        "contains": sign["text"] in reply.text(),
        "lacks": sign["text"] not in reply.answer().replace(",", ""),
        "empty": not reply.answer().strip() and not reply.calls_a_tool,
    }.get(sign["kind"], False)


def open_route(url: str, body: dict[str, Any] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    if key := os.environ.get("SERVER_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    host = urllib.parse.urlsplit(url).hostname or ""
    is_local = host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
    return opener.open(request, timeout=600)


def is_for_ollama(body: dict[str, Any]) -> bool:
    return "seed" in body.get("options", {}) and "seed" not in body


def with_seed_raised(body: dict[str, Any], by: int) -> dict[str, Any]:
    if is_for_ollama(body):
        return {**body, "options": with_seed_raised(body["options"], by)}
    return {**body, "seed": body.get("seed", 0) + by}


def ask(base: str, body: dict[str, Any]) -> Reply:
    route = "/chat/completions" if "messages" in body else "/completions"
    if is_for_ollama(body):
        base = base.removesuffix("/v1")
        route = "/api/chat" if "messages" in body else "/api/generate"
    reply = Reply()
    with open_route(base + route, body) as response:
        if not body.get("stream"):
            return reply.plus(json.loads(response.read().decode(errors="replace")))
        for number, line in enumerate(response):
            data = line.decode(errors="replace").strip()
            if (event := data.removeprefix("data:").strip()).startswith("{"):
                reply = reply.plus(json.loads(event))
            if number % 500 == 499 and ends_in_repeats(reply.text(), at_least=2000):
                break  # it may never end
    return reply


def run_trial(base: str, case: dict[str, Any], trial: int) -> bool:
    model = {"model": sys.argv[2]} if len(sys.argv) > 2 else {}
    bodies = [with_seed_raised({**body, **model}, trial) for body in case["requests"]]
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(lambda body: ask(base, body), bodies))
    wrong = [reply for reply in replies if shows(case["sign"], reply)]
    text = (wrong or replies)[0].text()
    print(
        f"trial {trial + 1}:", repr(text if len(text) < 400 else f"{text[:200]} ... {text[-200:]}")
    )
    return bool(wrong)


def is_up(base: str) -> bool:
    try:
        open_route(base + "/models").close()
    except (OSError, http.client.HTTPException) as trouble:
        print(f"{base}/models: {trouble!r}", file=sys.stderr)
        return False
    return True


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    case = json.loads((Path(__file__).resolve().parent / "case.json").read_bytes())
    base = sys.argv[1] if "://" in sys.argv[1] else "http://" + sys.argv[1]
    base = base.rstrip("/").removesuffix("/v1") + "/v1"
    if not is_up(base):
        return 2
    try:
        failures = sum(run_trial(base, case, trial) for trial in range(case["trials"]))
    except (OSError, ValueError, http.client.HTTPException) as trouble:
        print(f"no reply: {trouble!r}", file=sys.stderr)
        if case["sign"]["kind"] != "no_reply" or is_up(base):
            return 2
        print("REPRODUCED: the server is gone")
        return 1
    if case["sign"]["kind"] == "none":
        print("read the replies: this script cannot judge them")
        return 3
    print(f"REPRODUCED in {failures} of {case['trials']} trials" if failures else "not reproduced")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
