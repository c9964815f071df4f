"""Loads this folder's compiled program on the device, then tests it or serves it to the f2wse launcher.

    cs_python run.py --name out [--cmaddr IP:PORT]
    python run.py --name out --appliance hardware|simulator --cslc='OPTIONS'

It needs only NumPy and the Cerebras SDK.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

GREETING = b"f2wse device protocol 1\n"
GRACE_SECONDS = 3  # to release the wafer once the launcher has gone


def send(stream: IO[bytes], message: dict[str, Any], value: Any = None) -> None:
    """A message is a line of JSON, then the bytes of its value if it has one."""
    data = b""
    if value is not None:
        value = np.asarray(value)
        message, data = {**message, "dtype": value.dtype.str, "shape": value.shape}, value.tobytes()
    stream.write(json.dumps(message).encode() + b"\n")
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], Any]:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message = json.loads(line)
    if "dtype" not in message:
        return message, None
    value = np.empty(message["shape"], message["dtype"])
    data = stream.read(value.nbytes)
    if len(data) < value.nbytes:
        raise EOFError
    value[...] = np.frombuffer(data, value.dtype).reshape(value.shape)
    return message, value[()]


@contextmanager
def local_runtime(name: str, cmaddr: str | None) -> Iterator[Any]:
    from cerebras.sdk.runtime.sdkruntimepybind import SdkRuntime

    runtime = SdkRuntime(name, cmaddr=cmaddr, suppress_simfab_trace=True)  # traces can reach many GB
    runtime.load()
    runtime.run()
    try:
        yield runtime
    except BaseException:
        with suppress(Exception):  # the first error is the one to report
            runtime.stop()
        raise
    runtime.stop()


def client_options(args: argparse.Namespace) -> dict[str, Any]:
    return {"mgmt_namespace": args.mgmt_namespace, "disable_version_check": args.disable_version_check}


def appliance_artifact(args: argparse.Namespace) -> str:
    """Compiles on the cluster, unless the folder `--name` has the result already."""
    from cerebras.sdk.client import SdkCompiler

    record = Path(args.name) / "artifact.json"
    if not record.exists():
        record.parent.mkdir(exist_ok=True)
        with SdkCompiler(**client_options(args)) as compiler:
            artifact = compiler.compile(".", "layout.csl", f"{args.cslc} -o out", args.name)
        record.write_text(json.dumps({"format": 1, "artifact": artifact}))
    return str(json.loads(record.read_text())["artifact"])


def appliance_runtime(args: argparse.Namespace) -> Any:
    """The vendor deprecates this class for SdkLauncher, but that runs whole scripts and cannot pause."""
    from cerebras.sdk.client import SdkRuntime

    return SdkRuntime(
        appliance_artifact(args), simulator=args.appliance == "simulator", **client_options(args)
    )


def compile_on_appliance(args: argparse.Namespace) -> int:
    logging.basicConfig(level=logging.INFO)  # the client gives the compiler's messages only to its log
    try:
        appliance_artifact(args)
    except Exception as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return 1
    return 0


@contextmanager
def loaded_wafer(args: argparse.Namespace) -> Iterator[Any]:
    from wafer import Wafer

    with appliance_runtime(args) if args.appliance else local_runtime(args.name, args.cmaddr) as runtime:
        yield Wafer(runtime, json.loads(Path("region.json").read_text(encoding="utf-8")))


def replaying(wafer: Any) -> Any:
    """With its logged call-outs, if it has any. The launcher replays them on its own side."""
    if not Path("log.json").exists():
        return wafer
    from log import Log

    return Log(wafer, json.loads(Path("log.json").read_text(encoding="utf-8")))


def watch_launcher(requests: int) -> None:
    """Ends even a long launch when the launcher goes: politely first, so that the wafer is released."""
    poller = select.poll()
    poller.register(requests, 0)  # a hang-up is always reported
    poller.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def answer(wafer: Any, request: dict[str, Any], value: Any) -> tuple[dict[str, Any], Any]:
    from wafer import Fault

    try:
        if request["do"] == "put":
            wafer.put(request["name"], value)
            return {}, None
        if request["do"] == "get":
            return {}, wafer.get(request["name"])
        if request["do"] == "first words":
            return {}, wafer.first_words(request["name"], request["count"])
        return {"status": int(wafer.run()), "homes": getattr(wafer, "homes", None)}, None
    except Fault as fault:
        return {"fault": str(fault)}, None


def counters(wafer: Any) -> dict[str, int]:
    return {name: int(getattr(wafer, name)) for name in ("launches", "bytes_to_device", "bytes_from_device")}


def serve(args: argparse.Namespace) -> int:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the SDK prints must stay out of the replies
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    replies.write(GREETING)
    reported = False
    try:
        threading.Thread(target=watch_launcher, args=(requests.fileno(),), daemon=True).start()
        with loaded_wafer(args) as wafer:
            send(replies, {})
            while (message := receive(requests))[0]["do"] != "stop":
                try:
                    reply, value = answer(wafer, *message)
                except Exception as error:  # told before the runtime is stopped, which may now hang
                    send(replies, {"error": describe(error)})
                    reported = True
                    raise
                send(replies, {**reply, **counters(wafer)}, value)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        send(replies, counters(wafer))
        return 0
    except (EOFError, BrokenPipeError, KeyboardInterrupt):
        return 1
    except Exception as error:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if not reported:
            send(replies, {"error": describe(error)})
        return 1
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def describe(error: Exception) -> str:
    if os.environ.get("F2WSE_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    if isinstance(error, MemoryError):
        return "the host ran out of memory; free some, or use a smaller grid or fewer PEs"
    return f"{type(error).__name__}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--name", default="out", help="the folder of the compiled program")
    parser.add_argument("--cmaddr", help="IP:PORT of a system; without it, the simulator runs")
    parser.add_argument("--appliance", choices=("hardware", "simulator"), help="use a Wafer-Scale Cluster")
    parser.add_argument("--cslc", default="", help="the compiler's options, for --appliance")
    parser.add_argument("--mgmt-namespace", help="your namespace on the cluster, for --appliance")
    parser.add_argument("--disable-version-check", action="store_true", help="for --appliance")
    parser.add_argument("--compile", action="store_true", help="only compile, for --appliance")
    parser.add_argument("--serve", action="store_true", help="answer the launcher on stdin and stdout")
    parser.add_argument("--seed", type=int, default=0, help="of the test's inputs")
    parser.add_argument("--statements", type=int, default=50_000, help="the most that the test may execute")
    args = parser.parse_args()
    if args.compile:
        return compile_on_appliance(args)
    if args.serve:
        return serve(args)
    from self_test import self_test

    try:
        with loaded_wafer(args) as wafer:
            status, verdict = self_test(replaying(wafer), args.seed, args.statements)
    except MemoryError as error:
        status, verdict = 1, f"FAILURE: {describe(error)}"
    print(verdict)
    return int(status)


if __name__ == "__main__":
    sys.exit(main())
