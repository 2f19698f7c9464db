"""The `dst-jax` command."""

import io
import sys

from dst_jax.cli.commands import app
from dst_jax.errors import UserError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a user's characters
    try:
        app()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'a file'} could not be used: {error.strerror or error}.")
