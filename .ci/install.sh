# shellcheck shell=bash
# Installs what a check needs, unless it is there. Source it from the repository's root.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

# from_debian PROGRAM:PACKAGE…
from_debian() {
    local pair missing=() as_root=()
    for pair; do
        command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    [ "${#missing[@]}" -gt 0 ] || return 0
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# from_conda FOLDER PACKAGE… installs them under target/, and puts that folder's programs on PATH.
from_conda() {
    local prefix=$target/tmp/$1 installer
    shift
    if [ ! -e "$prefix.installed" ]; then
        installer=$(command -v micromamba mamba conda | head -n 1) || true
        [ -n "$installer" ] || { echo "error: $* needs micromamba, mamba or conda" >&2 && exit 2; }
        rm -rf "$prefix"
        "$installer" create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" "$@"
        touch "$prefix.installed"
    fi
    PATH=$prefix/bin:$PATH
}

# The tests keep theirs in the same folder.
need_mysqld() {
    [[ $(mysqld --version 2>/dev/null) =~ Ver\ [89]\. ]] || from_conda mysqld mysql-server=8.4
}
