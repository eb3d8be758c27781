# Shared by `prepare` and `run`.

PROJECT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
ROOT=${AFCORE_TESTBED_ROOT:-/var/cache/afcore-testbeds}
PYTHON=${PYTHON:-python3}
SOURCES=/project:/project/drivers:/project/sim:/project/models:/project/tools

fail() {
    echo "testbeds: $*" >&2
    exit 2
}

# Runs a command in the chroot. The checkout is at /project, read-only; the mounts end with it.
in_root() {
    unshare --mount sh -ec '
        root=$1 project=$2 data=$3
        shift 3
        mount -t proc proc "$root/proc"
        mount --bind -o ro "$project" "$root/project"
        [ ! -d "$data" ] || mount --mkdir --bind -o ro "$data" "$root/shared/data"
        exec chroot "$root" "$@"' sh "$ROOT" "$PROJECT" "${AFCORE_DATA:-$PROJECT/../shared/data}" \
        env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive OMP_NUM_THREADS=1 \
        OPENBLAS_NUM_THREADS=1 AFCORE_STATE_DIR= "$@"
}

install_debs() {
    in_root apt-get install -qy --no-install-recommends "$@"
}

# Usage: install_wheels ARCHITECTURE FOLDER PACKAGE...
install_wheels() {
    local architecture=$1 folder=$2
    shift 2
    "$PYTHON" -m pip install -q --target "$ROOT$folder" --python-version 3.13 --only-binary=:all: \
        --no-compile --platform={manylinux_2_28,manylinux_2_27,manylinux2014}_"$architecture" "$@"
}

[ "$(id -u)" = 0 ] || fail "the test beds build a chroot, so they need root"
command -v debootstrap >/dev/null || fail "debootstrap is missing: apt-get install debootstrap"
