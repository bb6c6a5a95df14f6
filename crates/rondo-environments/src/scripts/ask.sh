# shellcheck shell=bash
# Asks toolchains about themselves. It runs in a sandbox with no network, and takes a function and a program's name.
shopt -s nullglob
cd || exit

# Prints the version and the folder of the program on PATH, and then of each other one that a version manager has.
list_toolchains() {
    local folder folders program
    describe "$1" "$1"
    IFS=: read -ra folders <<<"$PATH"
    for folder in "${folders[@]}"; do
        [[ $folder = */shims ]] || continue
        for program in "${folder%/*}"/{versions,installs/*}/*/bin/"$1"; do describe "$1" "$program"; done
    done
    for program in {"${RUSTUP_HOME:-/nonexistent}"/toolchains,/usr/lib/jvm}/*/bin/"$1"; do describe "$1" "$program"; done
    return 0
}

# Takes a program's name and its path. It prints nothing for a toolchain that could not install a project's packages.
describe() {
    case $1 in
        node) command -v npm >/dev/null && "$2" -p 'process.versions.node + " " + path.dirname(process.execPath)' ;;
        python3) "$2" -c 'import ensurepip, os, platform, sys; print(platform.python_version(), os.path.dirname(sys.executable))' ;;
        go) echo "$("$2" version | sed -E 's/^go version go([0-9.]+).*/\1/') $("$2" env GOROOT)/bin" ;;
        ruby) "$2" -e 'puts RUBY_VERSION + " " + RbConfig::CONFIG["bindir"]' ;;
        rustc) echo "$("$2" --version | cut -d ' ' -f 2) $("$2" --print sysroot)/bin" ;;
        javac)
            "$2" -J-XshowSettings:properties -version 2>&1 |
                sed -En 's|^ *java.home = (.*)|\1/bin|p; s/^ *java.version = ([0-9.]+).*/\1/p' | sed 's|/jre/bin$|/bin|' |
                tac | paste -s -d ' '
            ;;
    esac
}

# Prints the addresses from which a package manager gets its packages.
name_registries() {
    case $1 in
        npm) npm config get registry ;;
        python3) python3 -c 'from pip._internal.models.index import PyPI; print(PyPI.simple_url)' ;;
        go) go env GOPROXY GOSUMDB ;;
        gem) gem sources --list ;;
        mvn) mvn --batch-mode --offline probe:probe:1:probe | grep 'in offline mode' ;;
        cargo)
            # Cargo will not print its index, but it names that host when it cannot find it.
            cargo new -q probe && cd probe && echo 'cfg-if = "1"' >>Cargo.toml
            CARGO_NET_RETRY=0 cargo generate-lockfile 2>&1 | sed -n 's|.*resolve host: \([^ )]*\).*|https://\1|p' | grep .
            ;;
    esac
}

"$@"
