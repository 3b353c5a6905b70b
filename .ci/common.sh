# shellcheck shell=bash
# What the scripts of this folder share.

as_root=()
((EUID == 0)) || as_root=(sudo)

# Stops with the way out if a program that no script installs is missing: require PROGRAM ADVICE
require() {
    command -v "$1" >/dev/null && return
    echo "$0 needs $1, which is not on PATH. $2" >&2
    exit 2
}

refresh_packages() {
    require apt-get "It installs Debian's packages, so run it on Debian or in a container of it."
    "${as_root[@]}" apt-get update -qq
}

# RUNLEVEL keeps a package from starting a server for the whole machine.
install_packages() {
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 \
        apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Installs the packages of the programs that are missing, each given as PROGRAM:PACKAGE.
need() {
    local pair packages=()
    for pair in "$@"; do
        command -v "${pair%:*}" >/dev/null || packages+=("${pair#*:}")
    done
    ((${#packages[@]})) || return 0
    refresh_packages
    install_packages "${packages[@]}"
}

need_venv() {
    python3 -c 'import ensurepip' 2>/dev/null && return
    refresh_packages
    install_packages python3-venv
}

# Makes an environment of conda-forge's packages: from_conda FOLDER PACKAGE...
from_conda() {
    require micromamba "Install it, or leave this suite out: it takes its servers from conda-forge."
    micromamba create -qy -p "$1" -c conda-forge "${@:2}"
}

# Builds the end-to-end tests, and prints the path of their program.
test_program() {
    cargo test --test it --no-run --message-format json | grep -o '[^"]*/deps/it-[0-9a-f]*"' | tail -1 | tr -d '"'
}

# Runs the tests as a user other than root: as_ordinary_user PATH TESTS ARGUMENT...
as_ordinary_user() {
    local tests=$2 run=(env PATH="$1" "${@:2}")
    if ((EUID != 0)); then
        "${run[@]}"
        return
    fi
    local as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups) program
    program=$(cargo metadata --no-deps --format-version 1 | grep -o '"target_directory":"[^"]*' | cut -d'"' -f4)/debug/longrein
    # The tests know the program by its path. If that user cannot go there, the outermost closed folder is replaced, in
    # a mount namespace of this run's own, by one that holds only the two programs.
    local closed='' built=$program
    while [[ $built != / ]]; do
        "${as_nobody[@]}" test -x "$built" || closed=$built
        built=$(dirname "$built")
    done
    # shellcheck disable=SC2016,SC2094
    unshare --mount bash -euc '
        closed=$1 tests=$2 program=$3; shift 3
        if [[ $closed ]]; then
            mount -t tmpfs -o mode=755 tmpfs "$closed"
            [[ -e $tests ]] || install -D /dev/fd/3 "$tests"
            install -D /dev/fd/4 "$program"
        fi
        cd /
        exec "$@" 3<&- 4<&-' bash "$closed" "$tests" "$program" "${as_nobody[@]}" "${run[@]}" 3<"$tests" 4<"$program"
}

# Installs the requirements of a folder of Python scripts, and checks the scripts: python_for SCRIPTS ENVIRONMENT
python_for() {
    need_venv
    python3 -m venv "$2"
    "$2/bin/pip" install --quiet --disable-pip-version-check --requirement "$1/requirements.txt"
    "$2/bin/ruff" format --no-cache --check --line-length 120 "$1"
    "$2/bin/ruff" check --no-cache --line-length 120 "$1"
    "$2/bin/mypy" --strict --follow-imports=silent --cache-dir "$2/mypy" "$1"
}

# Runs a command with a display of its own: with_display COMMAND...
with_display() {
    local number server status=0
    number=$(mktemp)
    Xvfb -displayfd 3 -screen 0 1400x1000x24 -nolisten tcp -noreset 3>"$number" 2>/dev/null &
    server=$!
    until [[ -s $number ]]; do
        kill -0 "$server"
        sleep 0.1
    done
    DISPLAY=:$(<"$number") "$@" || status=$?
    kill "$server"
    rm "$number"
    return "$status"
}

# Puts compilers for macOS and musl on PATH, for builds that are made once and never debugged. They come from conda-forge
# and PyPI, so that CI needs no rustup. Every user can run the programs in $cross/tools/bin.
cross=/var/tmp/longrein-cross-$EUID
use_cross_compilers() {
    [[ -x $cross/rust/bin/cargo ]] ||
        from_conda "$cross/rust" rust=1.96.0 rust-src=1.96.0 rust-std-aarch64-apple-darwin=1.96.0
    [[ -x $cross/tools/bin/python ]] || from_conda "$cross/tools" python=3.12 pip actionlint
    "$cross/tools/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-compile \
        --requirement .ci/packages/requirements.txt
    PATH=$cross/rust/bin:$cross/tools/bin:$PATH
    export CARGO_TARGET_DIR=$PWD/target/cross CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
    # Only building musl's standard library needs it. But build scripts read it, so the targets share their macros only if
    # all of them have it.
    export RUSTC_BOOTSTRAP=1
}
