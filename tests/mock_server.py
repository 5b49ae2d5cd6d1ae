"""A scriptable OpenAI-compatible server on loopback, with the Batch API."""

import asyncio
import inspect
import itertools
import json
import random
import re
import threading
import zlib

from aiohttp import web

LABELS = ["before", "after", "includes", "is included", "simultaneous", "vague"]


def prompt_of(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def fixed_answer(body, index=0):
    """Depends on the prompt, seed and choice alone, so any two runs can be compared."""
    draw = zlib.crc32(repr((prompt_of(body), body.get("seed"), index)).encode())
    return f"event_{draw % 2 + 1}" if "which event" in prompt_of(body) else LABELS[draw % 6]


def completion(*texts, finish="stop", usage=None, **message):
    choices = [
        {
            "index": index,
            "finish_reason": finish,
            "message": {"role": "assistant", "content": text, **message},
        }
        for index, text in enumerate(texts)
    ]
    return {
        "choices": choices,
        "usage": {"prompt_tokens": 100, "completion_tokens": 2 * len(texts)} | (usage or {}),
    }


def listed_events(body):
    """For a timeline's request for a list of events: the words in braces, and those that end in -ed."""
    lines = re.findall(r"^(\d+)\. (.*)", prompt_of(body).partition("follows this line.")[2], re.MULTILINE)
    events = [f"{n}|{word}|h|" for n, line in lines for word in re.findall(r"(?<={)[^}]+|\w+ed\b", line)]
    return completion("\n".join(events) or "NONE", usage={"prompt_tokens": len(prompt_of(body)) // 4})


def normal(body):
    if prompt_of(body).startswith("List the events"):
        return listed_events(body)
    return completion(*(fixed_answer(body, index) for index in range(body.get("n", 1))))


def error(status, message="it went wrong", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


RESET = object()


class MockServer:
    """`script(body)` returns text, a completion, an HTTP response, RESET, or None for the usual answer."""

    def __init__(self):
        self.script = lambda body: None
        self.bodies, self.headers, self.loads = [], [], []
        self.active = 0
        self.files, self.batches, self._numbers = {}, [], itertools.count()
        self.batch_status, self.lose_creations = "completed", 0
        self.model = self.fingerprint = None
        self.queue_limit, self.queue_fails_fast = None, False  # in requests; Azure refuses at once

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**28)
        app.add_routes(
            [
                web.post("/v1/chat/completions", self._chat),
                web.post("/v1/files", self._upload),
                web.get("/v1/files/{id}/content", self._download),
                web.post("/v1/batches", self._create_batch),
                web.get("/v1/batches", self._list_batches),
                web.get("/v1/batches/{id}", self._get_batch),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _answer(self, body):
        answer = self.script(body)
        answer = await answer if inspect.isawaitable(answer) else answer
        answer = normal(body) if answer is None else completion(answer) if isinstance(answer, str) else answer
        served = {"model": self.model, "system_fingerprint": self.fingerprint}
        return served | answer if isinstance(answer, dict) else answer

    async def _chat(self, request):
        body = await request.json()
        self.bodies.append(body)
        self.headers.append(request.headers)
        self.active += 1
        self.loads.append(self.active)
        try:
            answer = await self._answer(body)
        finally:
            self.active -= 1
        if answer is RESET:
            request.transport.abort()
            return web.Response()
        return web.json_response(answer) if isinstance(answer, dict) else answer

    def _keep(self, text):
        self.files[name := f"file-{next(self._numbers)}"] = text
        return name

    async def _upload(self, request):
        with (await request.post())["file"].file as file:
            return web.json_response({"id": self._keep(file.read().decode())})

    async def _download(self, request):
        text = self.files.get(request.match_info["id"])
        return error(404, "No such File object") if text is None else web.Response(text=text)

    async def _create_batch(self, request):
        source = (await request.json())["input_file_id"]
        lines = [json.loads(line) for line in self.files[source].splitlines()]
        if self.queue_limit is not None and len(lines) > self.queue_limit:
            cause = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached for mock."}
            if self.queue_fails_fast:
                return error(400, **cause)
            failed = {"status": "failed", "errors": {"data": [cause]}, "size": len(lines)}
            self.batches.append({"id": str(len(self.batches)), "input_file_id": source, **failed})
            return web.json_response(self.batches[-1] | {"status": "validating"})
        random.Random(0).shuffle(lines)
        output, errors = [], []
        for line in lines:
            answer = await self._answer(line["body"])
            code, body = (
                (200, answer) if isinstance(answer, dict) else (answer.status, json.loads(answer.text))
            )
            record = {"custom_id": line["custom_id"], "response": {"status_code": code, "body": body}}
            (output if code == 200 else errors).append(json.dumps(record) + "\n")
        files = {"output_file_id": self._keep("".join(output)), "error_file_id": self._keep("".join(errors))}
        self.batches.append(
            {"id": str(len(self.batches)), "input_file_id": source, "size": len(lines), **files}
        )
        self.lose_creations -= 1
        return error(502) if self.lose_creations >= 0 else web.json_response(self.batches[-1])

    async def _list_batches(self, request):
        return web.json_response({"data": self.batches[::-1], "has_more": False})

    async def _get_batch(self, request):
        batch = self.batches[int(request.match_info["id"])]
        return (
            error(404) if batch.get("is_gone") else web.json_response({"status": self.batch_status} | batch)
        )
