"""`python cli.py …` is `tec …`."""

from tec_evolve.commands import main

if __name__ == "__main__":
    main()
