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
