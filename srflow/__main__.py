"""``python -m srflow``."""

from srflow.cli import main

if __name__ == "__main__":
    main(prog_name="srflow")
