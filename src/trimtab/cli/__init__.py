"""The `trimtab` command. Each module here is one subcommand, named `command`."""

import importlib
import pkgutil

import click


class _Commands(click.Group):
    """Imports only the subcommand that is run, so that `status` does not wait for Faust."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(__path__)
        return sorted(module.name for module in modules if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trimtab")
def main() -> None:
    """Keep AI agents reliable in production. Start with `trimtab demo`."""
