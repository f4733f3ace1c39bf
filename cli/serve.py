"""``physiotrust serve``."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from physiotrust.cli import common
from physiotrust.errors import ConfigError, StorageError
from physiotrust.participants import person_key

if TYPE_CHECKING:
    from physiotrust.service.live.hub import Hub

app = typer.Typer()
log = logging.getLogger(__name__)


@app.command()
def serve(
    study: common.StudyFile = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(help="Make this model current, once. Repeat it for other targets."),
    ] = None,
    host: Annotated[str, typer.Option(help="Any but a loopback one needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    participant: Annotated[
        str | None, typer.Option(help="Go on with this person's session, or open one.")
    ] = None,
    rig: Annotated[str | None, typer.Option(help="That person's station in the study.")] = None,
    lsl: Annotated[bool, typer.Option(help="Without LSL, events come over REST alone.")] = True,
    publish_lsl: Annotated[
        bool, typer.Option("--publish-lsl", help="Send estimates on LSL, for anyone to read.")
    ] = False,
    token_file: Annotated[
        Path | None, typer.Option(help="A private TOML file of read and write tokens.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM file.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name of this machine.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A web page that may call the API.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Serve live estimates, the dashboard and the API, until Ctrl+C.

    Tokens also come from PHYSIOTRUST_READ_TOKEN and PHYSIOTRUST_WRITE_TOKEN.
    """
    # Libraries that load later read these; sessions share the cores among themselves.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    from physiotrust.service.api.access import Access, read_tokens
    from physiotrust.study import load_study

    if rig is not None and participant is None:
        raise ConfigError("--rig says where a person sits. Give --participant as well.")
    if publish_lsl and not lsl:
        raise ConfigError("--publish-lsl needs LSL. Leave out --no-lsl.")
    settings = load_study(study)
    access = Access(
        host, read_tokens(token_file), tuple(allow_host or ()), tuple(allow_origin or ())
    )
    if not access.loopback and tls_cert is None:
        log.warning("Tokens and estimates cross the network unencrypted. Give --tls-cert.")
    person = None if participant is None else _checked(participant)

    from physiotrust.home import home
    from physiotrust.service.api.server import Server
    from physiotrust.service.live.hub import Hub
    from physiotrust.service.live.sources import Sources
    from physiotrust.service.retraining.scrubbing import compact_if_due

    with Server(port, access, tls_cert, tls_key) as server:
        try:
            compact_if_due(home())
        except StorageError as error:
            log.warning("%s", error)
        hub = Hub(home(), settings, Sources(lsl=lsl, publish=publish_lsl), workers=None)
        if model:
            _adopt(hub, model)

        def announce() -> None:
            version = hub.registry.current()
            session = None if person is None else _session_of(hub, person, rig)
            if version is None:
                log.warning("There is no model, so estimates rest on outcomes and ratings alone.")
            if as_json:
                facts = {"port": server.port, "model_version": version, "session": session}
                common.print_json({"url": server.url} | facts)
            else:
                opened = f" Session {session} is open for {person}." if session else ""
                print(f"Serving at {server.url} until Ctrl+C.{opened}", flush=True)

        server.run(hub, announce)


def _checked(participant: str) -> str:
    from pydantic import ValidationError

    from physiotrust.service.schemas.sessions import NewSession
    from physiotrust.settings import explain

    try:
        return NewSession(participant=participant).participant
    except ValidationError as error:
        raise ConfigError(f"--{explain(error)}. Give a short code, such as P01.") from error


def _adopt(hub: Hub, paths: list[Path]) -> None:
    from physiotrust.models.model import Model
    from physiotrust.service.live.study_checks import fitted

    models = [Model.load(path) for path in paths]
    model = Model.merge(models) if len(models) > 1 else models[0]
    fitted(hub.study, model)
    origin = ", ".join(path.name for path in paths)
    # A kept model's report may have been erased with a person, and must not come back.
    kept = any(info.version == model.version for info in hub.registry.models())
    report = None if kept else paths[0].with_suffix(".html")
    version = hub.registry.add(model, report=report, origin=origin)
    hub.registry.promote_once(version)
    if (current := hub.registry.current()) != version:
        log.warning(
            "Model %s has taken over since %s was first served, and stays current. "
            "To go back, run 'physiotrust models promote %s'.",
            *(current, origin, version),
        )


def _session_of(hub: Hub, participant: str, rig: str | None) -> str:
    for session in hub.running():
        if person_key(session.info.participant) == person_key(participant) and rig in (
            None,
            session.info.rig,
        ):
            if session.info.model_version != hub.registry.current():
                log.warning("The resumed session keeps its model, which is not the current one.")
            return session.info.id
    return hub.open(participant, rig).info.id
