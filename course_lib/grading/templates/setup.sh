#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the image. The system's Python stays as it is.
set -euo pipefail
root="${AUTOGRADER:-/autograder}"
umask 022

if [ -n "${COURSE_PYTHON:-}" ]; then
    # An image of your own, whose Python has the requirements already.
    echo "$COURSE_PYTHON" > "$root/source/python"
    exit
fi

if python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null; then
    python3 -m venv "$root/venv"
else
    export DEBIAN_FRONTEND=noninteractive
    apt-get update
    apt-get install -y python3-pip libseccomp2
    python3 -m pip install --target "$root/uv" uv
    # Not in root's home folder, which the user who runs students' code cannot read.
    UV_PYTHON_INSTALL_DIR="$root/pythons" "$root/uv/bin/uv" venv --seed --python 3.12 "$root/venv"
fi
"$root/venv/bin/python" -m pip install --no-cache-dir -r "$root/source/requirements.txt"
echo "$root/venv/bin/python" > "$root/source/python"
