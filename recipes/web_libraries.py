"""Copies the page's libraries, unmodified and with their licences, from their npm packages. Needs `npm`.

python -m recipes.web_libraries

To refresh one, change its version here, run this, and then run tests/server/test_page.py.
"""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path, PurePath

VENDOR = Path(__file__).parents[1] / "src" / "whosevoice" / "server" / "static" / "vendor"
LIBRARIES = {
    ("wavesurfer.js", "8.1.2"): ("LICENSE", "dist/wavesurfer.esm.js", "dist/plugins/timeline.esm.js"),
    ("swagger-ui-dist", "5.36.0"): (
        *("LICENSE", "NOTICE", "swagger-ui.css", "swagger-ui-bundle.js", "swagger-ui-bundle.js.LICENSE.txt"),
    ),
}


def main():
    shutil.rmtree(VENDOR, ignore_errors=True)
    for (name, version), members in LIBRARIES.items():
        (VENDOR / name).mkdir(parents=True)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["npm", "pack", "--silent", f"{name}@{version}"], cwd=folder, check=True)
            with tarfile.open(Path(folder, f"{name}-{version}.tgz")) as package:
                for member in members:
                    (VENDOR / name / PurePath(member).name).write_bytes(package.extractfile(f"package/{member}").read())


if __name__ == "__main__":
    main()
