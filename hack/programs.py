"""Print the path of each named program, fetched if need be: `python -m hack.programs helm`."""

import sys

from controller.errors import UserError
from simulator.local.binaries import Binaries

if __name__ == "__main__":
    try:
        for program in sys.argv[1:]:
            print(Binaries().path(program))
    except UserError as error:
        sys.exit(str(error))
