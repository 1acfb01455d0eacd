#!/usr/bin/env python3
"""Sends the steps in case.json, each one's requests at once, and looks for the fault in the last.

    python3 reproduce.py http://localhost:8000 [MODEL]

A key is read from SERVER_API_KEY. Exits 1 if any trial shows the fault, 0 if none does, 2 if the
server could not be asked, and 3 if only a reader can tell.
"""

import http.client
import json
import math
import os
import secrets
import sys
import threading
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Reply(NamedTuple):
    reasoning: str = ""
    content: str = ""
    arguments: tuple[tuple[int, str], ...] = ()  # pieces, each with its call's index
    has_nan: bool = False

    def plus(self, choice: dict[str, Any]) -> "Reply":
        text = choice.get("text") or choice.get("response")
        part = choice.get("delta") or choice.get("message") or {"content": text}
        thought = part.get("reasoning_content") or part.get("reasoning") or part.get("thinking")
        pieces = []
        for place, call in enumerate(part.get("tool_calls") or []):
            given = call.get("function", call).get("arguments") or ""
            piece = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
            pieces.append((call.get("index", place), piece))
        return Reply(
            self.reasoning + (thought or ""),
            self.content + (part.get("content") or ""),
            (*self.arguments, *pieces),
            self.has_nan or lists_a_nan(choice.get("logprobs")),
        )

    def calls(self, only: int | None = None) -> str:
        return "".join(piece for index, piece in self.arguments if only in (None, index))

    def text(self) -> str:
        return self.reasoning + self.content + self.calls()

    def answer(self) -> str:
        return self.content.rpartition("</think>")[2].partition("<think>")[0]


def lists_a_nan(logprobs: Any) -> bool:
    entries = logprobs.get("content") if isinstance(logprobs, dict) else logprobs
    for entry in entries or []:
        listed = [one.get("logprob") for one in entry.get("top_logprobs") or []]
        # Null is minus infinity too, where the numbers beside it leave no probability.
        mass = sum(math.exp(min(float(one), 0)) for one in listed if one is not None)
        if math.isnan(mass) or (None in listed and mass <= 0.999):
            return True
    return False


def misfits(text: str, keys: str) -> bool:
    try:
        value = json.loads(text)
    except ValueError:
        return True
    return any(not isinstance(value, dict) or key not in value for key in keys.split(",") if key)


def ends_in_repeats(text: str, at_least: int = 32) -> bool:
    data = text.encode(errors="replace")
    for period in range(1, 2001):
        length = max(at_least, 4 * period)
        if length <= len(data) and data[period - length :] == data[-length:-period]:
            return True
    return False


def shows(sign: dict[str, str], reply: Reply) -> bool:
    text = sign["text"]
    data = reply.text().encode(errors="replace")
    return {
        "repeats": ends_in_repeats(reply.text()),
        "contains": text in reply.text(),
        "leaks": any(code in reply.text() for code in text.split(",")),
        "foreign": sum(0xD0 <= lead <= 0xED and lead != 0xE2 for lead in data) >= 8,
        "lacks": text not in (reply.answer() + reply.calls()).replace(",", ""),
        "miscopies": text not in " ".join(reply.answer().split()),
        "misfits": misfits(reply.calls(0) if reply.arguments else reply.answer(), text),
        "nan": reply.has_nan,
        "empty": not reply.answer().strip() and not reply.arguments,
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
    return "num_predict" in body.get("options", {}) and "max_tokens" not in body


def for_trial(body: dict[str, Any], trial: int, salt: str) -> dict[str, Any]:
    """With its seed raised, and a prefix cache that no earlier trial has filled."""
    body = {**body, **({"model": sys.argv[2]} if len(sys.argv) > 2 else {})}
    if "seed" in body.get("options", {}):
        body["options"] = {**body["options"], "seed": body["options"]["seed"] + trial}
    if "seed" in body:
        body["seed"] += trial
    if "cache_salt" in body:
        body["cache_salt"] = f"{body['cache_salt'][:100]}-{salt}"
    return body


def ask(base: str, body: dict[str, Any], is_writing: threading.Event) -> list[Reply]:
    """Each of its choices."""
    most_chunks = body.pop("hang_up_after_chunks", math.inf)
    if body.pop("wait_for_another_to_write", False):
        is_writing.wait(timeout=10)
    route = "/chat/completions" if "messages" in body else "/completions"
    if is_for_ollama(body):
        base = base.removesuffix("/v1")
        route = "/api/chat" if "messages" in body else "/api/generate"
    replies = {0: Reply()}
    with open_route(base + route, body) as response:
        chunks = 0
        for line in response if body.get("stream") else [response.read()]:
            event = line.decode(errors="replace").strip().removeprefix("data:").strip()
            if not event.startswith("{"):
                continue
            chunk = json.loads(event)
            if chunk.get("error"):
                raise ConnectionError(chunk["error"])
            for choice in chunk.get("choices", [chunk]):  # Ollama's own API has no choices
                index = choice.get("index") or 0
                replies[index] = replies.get(index, Reply()).plus(choice)
            if replies[0].text():
                chunks += 1
                is_writing.set()
            may_never_end = chunks % 500 == 499 and ends_in_repeats(replies[0].text(), 2000)
            if chunks >= most_chunks or may_never_end:
                break
    return list(replies.values())


def run_trial(base: str, case: dict[str, Any], trial: int) -> bool:
    salt = secrets.token_hex(4)

    def run_step(bodies: list[dict[str, Any]]) -> list[list[Reply]]:
        is_writing = threading.Event()

        def send(body: dict[str, Any]) -> list[Reply]:
            return ask(base, for_trial(body, trial, salt), is_writing)

        with ThreadPoolExecutor(len(bodies)) as pool:
            return list(pool.map(send, bodies))

    for bodies in case.get("before", []):
        run_step(bodies)
    replies = run_step(case["requests"])
    signs = case.get("signs", [case["sign"]] * len(replies))
    judged = [(sign, one) for sign, each in zip(signs, replies, strict=True) for one in each]
    wrong = [reply for sign, reply in judged if sign and shows(sign, reply)]
    text = (wrong or [reply for sign, reply in judged if sign])[0].text()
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
