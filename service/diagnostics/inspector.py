"""A stored session's ``inspect`` page, drawn in a process of its own to delay no live session."""

import logging
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import anyio

from physiotrust.errors import DataError, PhysiotrustError
from physiotrust.priority import give_way
from physiotrust.service.storage.logs import stored_source
from physiotrust.service.storage.store import Store

_REFUSED = 2

log = logging.getLogger(__name__)


async def inspection_page(root: Path, session: str) -> bytes:
    """The page, as HTML. No copy of it is kept."""
    command = [sys.executable, "-P", "-m", __name__, session]
    environment = os.environ | {"PHYSIOTRUST_HOME": str(root)}
    done = await anyio.run_process(command, env=environment, check=False)
    if done.returncode == _REFUSED:
        raise DataError(done.stdout.decode())
    if done.returncode:
        log.error("Could not draw session %s: %s", session, done.stderr.decode(errors="replace"))
        raise DataError("The session could not be drawn. The service's log says why.")
    return done.stdout


def _draw(root: Path, session: str) -> bytes:
    from physiotrust.analysis.importing.sources import Inventory
    from physiotrust.analysis.inspection.page import inspect_inventory

    with closing(Store(root)) as store:
        source = stored_source(store, store.session(session))
    with tempfile.TemporaryDirectory() as folder:
        inspect_inventory(Inventory([source]), page := Path(folder, "page.html"), jobs=1)
        return page.read_bytes()


def main() -> None:
    root = Path(os.environ["PHYSIOTRUST_HOME"])
    give_way()
    try:
        sys.stdout.buffer.write(_draw(root, sys.argv[1]))
    except PhysiotrustError as error:
        # A client has no use for the server's paths.
        sys.stdout.buffer.write(str(error).replace(f"{root}{os.sep}", "").encode())
        sys.exit(_REFUSED)


if __name__ == "__main__":
    main()
