import sys

from tracestudio.cli.main import main

sys.exit(main())
