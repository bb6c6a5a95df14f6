# shellcheck shell=bash
# Runs micromamba in a sandbox. It takes `list_versions` and a package, or `install`, a package and any exact version.
#
# An install leaves the package and all that it depends on in $PREFIX. The folder $PREFIX/programs has a link to each of
# the package's own programs, so that those of its dependencies hide none of the system's.
set -euo pipefail
shopt -s nullglob
export MAMBA_ROOT_PREFIX=~/mamba

micromamba() {
    /rondo/installer/micromamba "$1" --no-rc --override-channels --channel "$CHANNEL" "${@:2}"
}

list_versions() {
    micromamba search --json -- "$1" >~/found.json || { cat ~/found.json >&2 && exit 1; }
    sed -n 's/^ *"version": "\([^"]*\)".*/\1/p' ~/found.json | sort -uV
}

install() {
    local options=()
    # Maven runs on the project's own JDK.
    [ "$1" != maven ] || options=(--no-deps)
    # Only an empty folder that looks like a prefix may exist already.
    mkdir "$PREFIX/conda-meta"
    : >"$PREFIX/conda-meta/history"
    micromamba install --yes --always-copy --prefix "$PREFIX" "${options[@]}" -- "$1${2:+==$2}" >&2
    mkdir -p "$PREFIX/programs" "$PREFIX/bin"
    case $1 in
        go-nocgo) offer go ;;
        python) offer python pip ;;
        *) offer "$1" ;;
    esac
    case $1 in
        postgresql) make_database ;;
        ruby) lend_compilers_to_ruby ;;
        rust) offer_compiler_of_rust ;;
    esac
}

# Takes packages, and links their programs into $PREFIX/programs.
offer() {
    local package record name
    for package in "$@"; do
        for record in "$PREFIX/conda-meta/$package"-[0-9]*.json; do
            sed -n 's|^ *"bin/\([^/"]*\)",\?$|\1|p' "$record" |
                while read -r name; do ln -sf "$PREFIX/bin/$name" "$PREFIX/programs/"; done
        done
    done
}

# Copying an empty database takes a tenth of the time that making one does.
make_database() {
    local options=()
    # PostgreSQL 10 and those before it have no such option.
    [[ $("$PREFIX/bin/initdb" --help) != *--wal-segsize* ]] || options=(--wal-segsize=1)
    "$PREFIX/bin/initdb" -D "$PREFIX/empty-database" -U postgres -A trust -N -E UTF8 --locale=C.UTF-8 "${options[@]}" >&2
}

# This Ruby builds extensions with compilers that are named after conda's platform.
lend_compilers_to_ruby() {
    local tool script
    for tool in cc c++ gcc g++ ar ranlib ld nm strip; do
        script=$PREFIX/bin/$(uname -m)-conda-linux-gnu-$tool
        [ -e "$script" ] || { printf '#!/bin/sh\nexec %s "$@"\n' $tool >"$script" && chmod +x "$script"; }
    done
}

# Rust needs a linker. The package brings one, which serves under the usual name where the system has none.
offer_compiler_of_rust() {
    local tool program
    for tool in cc gcc ar; do
        for program in "$PREFIX"/bin/*-conda-linux-gnu-"$tool"; do ln -sf "$program" "$PREFIX/bin/$tool"; done
    done
}

"$@"
