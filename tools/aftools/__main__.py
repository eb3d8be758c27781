"""`python -m aftools` is the `afcore` command."""

from aftools.cli import main

if __name__ == "__main__":
    main()
