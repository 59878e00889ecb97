"""Label an image without end, printing each answer once the next sample shows."""

import itertools
import json
import sys
from pathlib import Path

from qgis.core import QgsApplication

TESTS = Path(__file__).resolve().parent.parent


def main():
    sys.path[:0] = [str(TESTS), str(TESTS.parent)]
    application = QgsApplication([], True)
    application.initQgis()
    import conftest  # noqa: F401 - gives the checkout its installed name
    from dock_window import new_user

    from scripts.dock_user import wait_for

    user = new_user(sys.argv[2])
    user.add_image(sys.argv[1])
    user.start(classes="water, town")
    for key in itertools.cycle("12"):
        wait_for(lambda: user.page.questions.current)
        point = user.page.questions.current.shapes[0].asPoint()
        user.press(key)
        print(json.dumps([*point, int(key)]), flush=True)


if __name__ == "__main__":
    main()
