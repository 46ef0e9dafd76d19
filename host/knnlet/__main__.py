"""The entry point of `python -m knnlet`, for installations whose scripts are not on PATH."""

from knnlet.cli import main

main(prog_name="knnlet")
