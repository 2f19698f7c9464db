"""The `dst-jax` command."""

import sys

from dst_jax.cli.commands import app
from dst_jax.errors import UserError


def main() -> None:
    try:
        app()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'a file'} could not be used: {error.strerror or error}.")
