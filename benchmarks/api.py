"""The API backend beside inspect_ai and lm-evaluation-harness, on a loopback server with 50 ms latency.

    python benchmarks/api.py [--inspect-python PYTHON] [--memory]

A rate is counted at the server, from a client's first request to its last reply, so no client pays for its
start-up. Ours has its store on. --memory sends 500,000 requests through the command line instead.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "event_1"}}
USAGE = {"prompt_tokens": 150, "completion_tokens": 3, "total_tokens": 153}
REPLY = {
    "id": "r",
    "object": "chat.completion",
    "created": 0,
    "model": "m",
    "choices": [CHOICE],
    "usage": USAGE,
}
FILLER = "The harbour was busy that week, and the pilots had little rest between one tide and the next. "


def text(number):
    return f"{FILLER}Ship {number} <e1>docked</e1> at dawn. Its crew <e2>left</e2> by noon. {FILLER}"


def prompts(count):
    return [f"{text(number)} Which event starts first?" for number in range(count)]


async def serve(listener, latency):
    """Bare asyncio, because it shares two cores with the client."""
    times = []

    def response(value):
        body = json.dumps(value).encode()
        return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
            len(body),
            body,
        )

    class Connection(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.data = transport, b""

        def data_received(self, data):
            self.data += data
            head, found, body = self.data.partition(b"\r\n\r\n")
            if head.startswith(b"GET"):
                self.transport.write(response([len(times), times[-1] + latency - times[0]]))
                times.clear()
            elif found and len(body) >= int(head.lower().partition(b"content-length:")[2].split()[0]):
                self.data = b""
                times.append(time.perf_counter())
                loop.call_later(latency, self.transport.write, reply)

    loop, reply = asyncio.get_running_loop(), response(REPLY)
    await (await loop.create_server(Connection, sock=listener, backlog=1024)).serve_forever()


def ours(url, concurrency, count):
    from llm_etre import Pair, PromptPredictor

    pairs = [Pair.from_marked(text(number)) for number in range(count // 4)]
    PromptPredictor("openai:m", "unified", base_url=url, concurrency=concurrency).predict(pairs)


def harness(url, concurrency, count):
    import peers  # which inspect_ai's environment could not import

    peers.api(url, [[("user", prompt)] for prompt in prompts(count)], concurrency)


def inspect(url, concurrency, count):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample

    task = Task(dataset=[Sample(input=prompt) for prompt in prompts(count)])
    os.environ["LOOPBACK_API_KEY"] = "none"
    eval(task, model="openai-api/loopback/m", model_base_url=url, max_connections=concurrency, display="none")


def measure(command, url):
    """The requests, their rate and the client's peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
        process = subprocess.Popen(
            command, cwd=folder, env=environment | {"LLM_ETRE_STORE": "store"}, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    with urllib.request.urlopen(url) as answer:
        count, seconds = json.load(answer)
    return count, count / seconds, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--inspect-python", default=sys.executable, help="a Python that has inspect_ai")
    parser.add_argument("--role", nargs="+", help=argparse.SUPPRESS)
    args, latency, script = parser.parse_args(), 0.05, str(Path(__file__).resolve())
    if args.role and args.role[0] == "serve":
        asyncio.run(serve(socket.socket(fileno=int(args.role[1])), latency))
    elif args.role:
        name, url, concurrency, count = args.role
        {"ours": ours, "harness": harness, "inspect": inspect}[name](url, int(concurrency), int(count))
        return

    listener = socket.create_server(("127.0.0.1", 0))
    url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/v1", listener.fileno()
    server = subprocess.Popen(
        [sys.executable, script, "--role", "serve", str(descriptor)], pass_fds=[descriptor]
    )
    try:
        if args.memory:
            with tempfile.NamedTemporaryFile("w", suffix=".csv") as table:
                table.writelines(["text\n", *(f'"{text(number)}"\n' for number in range(125_000))])
                table.flush()
                options = ["-m", "openai:m", "--base-url", url, "--concurrency", "256", "-o", "out.csv"]
                count, rate, peak = measure(
                    [sys.executable, "-m", "llm_etre", "predict", table.name, "-s", "unified", *options], url
                )
            print(f"{count} requests: {rate:.0f} a second, peak {peak:.0f} MB")
            return
        for name, concurrency, count in (
            ("ours", 64, 12_000),
            ("ours", 256, 16_000),
            ("harness", 256, 16_000),
            ("inspect", 256, 2000),
        ):
            python = args.inspect_python if name == "inspect" else sys.executable
            count, rate, peak = measure(
                [python, script, "--role", name, url, str(concurrency), str(count)], url
            )
            share = rate * latency / concurrency
            print(
                f"{name} at {concurrency}: {count} at {rate:.0f}/s, {share:.0%} of ideal, {peak:.0f} MB",
                flush=True,
            )
    finally:
        server.kill()


if __name__ == "__main__":
    main()
