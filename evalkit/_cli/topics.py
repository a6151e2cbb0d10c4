"""Help for the commands that have many flags, which it sorts by topic."""

from collections.abc import Callable
from typing import NamedTuple

import click


class Topic(NamedTuple):
    """A heading in a command's help."""

    title: str
    #: The flags that are listed under it, with spaces between. The command need not have them all.
    flags: str
    #: The command's arguments in an example that uses some of them.
    example: str


class CommandWithTopics(click.Command):
    """A command whose flags are listed under its `topics`, and then as "Options"."""

    topics: tuple[Topic, ...] = ()

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [one for one in self.get_params(ctx) if isinstance(one, click.Option)]
        rows = {one.opts[-1]: row for one in options if (row := one.get_help_record(ctx))}
        for title, flags, example in self.topics:
            with formatter.section(title):
                formatter.write_dl([rows.pop(flag) for flag in flags.split() if flag in rows])
                formatter.write(f"\n  Example: evalkit {self.name} {example}\n")
        with formatter.section("Other options" if self.topics else "Options"):
            formatter.write_dl(list(rows.values()))


def by_topic(*topics: Topic) -> Callable[[CommandWithTopics], CommandWithTopics]:
    """Sort a command's flags under these topics in its help."""

    def decorate(command: CommandWithTopics) -> CommandWithTopics:
        command.topics = topics
        return command

    return decorate
