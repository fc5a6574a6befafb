import click

from trimtab.cli._remote import (
    Remote,
    as_json_option,
    ask,
    operator_name,
    reason_option,
    remote_options,
)


@click.command("reload")
@remote_options
@reason_option
@as_json_option
def command(remote: Remote, reason: str | None, as_json: bool) -> None:
    """Have the service read its --config file again, with no restart.

    A bad file is refused whole. On Kafka, the file of the worker that is asked comes into force on
    every worker. SIGHUP does the same.
    """
    ask(remote, "/v1/reload", {"by": operator_name(), "reason": reason}, as_json=as_json)
