"""Errors and warnings on standard error. This imports nothing heavy, as every command needs it."""

import re

import click

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text without a terminal's escape codes."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def as_options(message: str) -> str:
    """Advice such as missing='drop' in the command line's spelling."""
    return re.sub(
        r"\b(missing|method|prior|covariance_type|kinds)='([\w-]+)'",
        lambda m: f"--{m[1].replace('_', '-')} {m[2]}",
        message,
    )


def complain(heading: str, message: object) -> None:
    """Print an error or a warning."""
    click.echo(f"{heading}: {printable(as_options(str(message))).strip()}", err=True)
