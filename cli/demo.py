"""``physiotrust demo``."""

from typing import Annotated

import typer

from physiotrust.cli import common

app = typer.Typer()


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    browser: Annotated[bool, typer.Option(help="Open the dashboard.")] = True,
    operators: Annotated[int, typer.Option(min=1, max=32, help="How many to play at once.")] = 1,
    train: Annotated[
        bool, typer.Option("--train", help="Train the model anew, which also gives its report.")
    ] = False,
    as_json: common.Json = False,
) -> None:
    """Watch simulated operators live over LSL, with a model of simulated people, until Ctrl+C."""
    import tempfile
    import threading
    import webbrowser
    from contextlib import ExitStack
    from pathlib import Path

    from physiotrust.errors import PhysiotrustError
    from physiotrust.home import home
    from physiotrust.streams.live.loopback import confine

    confine(home("demo"), ports=32 + 20 * operators)

    from physiotrust.models.model import Model
    from physiotrust.service.api.server import Server
    from physiotrust.service.demo import MODEL, STUDY, Operators, train_model
    from physiotrust.service.live.hub import Hub

    # The demo's sessions and model stay out of the lab's own store.
    with (
        Server(port) as server,
        tempfile.TemporaryDirectory(prefix="physiotrust-demo-", ignore_cleanup_errors=True) as root,
        ExitStack() as stack,
    ):
        path = home("demo") / "model.json" if train else MODEL
        if train:
            with common.progress_bars() as progress:
                train_model(path, progress)
        hub = Hub(Path(root), STUDY, workers=None)
        hub.registry.promote(hub.registry.add(Model.load(path), path.with_suffix(".html"), "demo"))
        failed = threading.Event()

        def play(people: Operators) -> None:
            hub.ready.wait()
            people.play()
            failed.set()
            server.stop()

        def start() -> None:
            # The port keeps two demos on one machine from taking each other's streams.
            names = [f"demo-{server.port}-{n + 1}" for n in range(operators)]
            stack.callback((people := Operators(names)).close)
            hub.workers.provide_for(operators)
            ids = [hub.open(name).info.id for name in names]
            threading.Thread(target=play, args=(people,), daemon=True).start()
            if as_json:
                common.print_json({"url": server.url, "sessions": ids, "simulated": True})
            else:
                print(f"Simulated operators are live at {server.url} until Ctrl+C.", flush=True)
            if browser:
                threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()

        server.run(hub, start)
        if failed.is_set():
            raise PhysiotrustError("The simulated operators stopped. Try fewer --operators.")
