"""Runs under cs_python in a region's folder: plays the host for Wafer, and records all that it can see."""

import json
import pickle
import sys
from pathlib import Path


def play(device, fault, script):
    """At a call-out the host halves what it may write. Returns each value that it fetched, in order."""
    seen = []
    for inputs in script["runs"]:
        for name, value in inputs.items():
            device.put(name, value)
        try:
            while number := device.run():
                reads, writes = script["call_outs"][number]
                values = {name: device.get(name) for name in reads}
                seen += [(f"{name} at call-out {number}", value.copy()) for name, value in values.items()]
                for name in writes:
                    device.put(name, (values[name] / 2).astype(values[name].dtype))
            seen += [(name, device.get(name).copy()) for name in script["outputs"]]
        except fault as error:
            seen.append(("fault", str(error)))
    return seen


if __name__ == "__main__":
    from cerebras.sdk.runtime.sdkruntimepybind import SdkRuntime

    sys.path.insert(0, ".")
    import wafer

    runtime = SdkRuntime("out")
    runtime.load()
    runtime.run()
    device = wafer.Wafer(runtime, json.loads(Path("region.json").read_text()))
    result = play(device, wafer.Fault, pickle.loads(Path("script.pickle").read_bytes()))
    runtime.stop()
    Path("seen.pickle").write_bytes(pickle.dumps(result))
