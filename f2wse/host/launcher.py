"""The launcher: the process that a translated program starts, and that runs its regions on a device.

    python -m f2wse.host.launcher FOLDER STAMP REQUESTS REPLIES

The last two are the numbers of inherited pipes.
"""

import gc
import sys

from f2wse.folder.errors import RESIGNED


def main(folder: str, stamp: str, requests: str, replies: str) -> int:
    try:
        from f2wse.host.service import serve
    except (ImportError, MemoryError) as error:  # NumPy fails in either way where memory is short
        cause = str(error).strip().rpartition("\n")[2] or "this machine has too little memory"
        text = f"all loops run on the host: the launcher cannot load its modules: {cause}"
        print(f"f2wse: warning: {text} [launcher-error]", file=sys.stderr)
        return RESIGNED
    return serve(folder, stamp, requests, replies)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # most of what is allocated lives to the end
    status = main(*sys.argv[1:])
    gc.freeze()  # or Python would scan it all on the way out
    sys.exit(status)
