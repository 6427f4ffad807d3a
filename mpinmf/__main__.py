"""`python -m mpinmf` is the same program as `mpinmf`."""

import sys

from mpinmf.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
