"""``python -m hypermargin``."""

from hypermargin.cli.app import main

if __name__ == "__main__":
    main()
