# shellcheck shell=bash
# Debian's names for what the project needs, and installing those that are missing. For scripts to source.

# shellcheck disable=SC2034 # The scripts that source this file use them.
build_packages=(gcc libc6-dev make cmake pkg-config liblua5.4-dev libinih-dev libuv1-dev libjansson-dev libexpat1-dev
    libxxhash-dev libzip-dev zlib1g-dev libzstd-dev libutf8proc-dev libelf-dev libunwind-dev libiberty-dev
    libcurl4-openssl-dev libnats-dev)

is_installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | head -n 1)" = installed ]
}

# Where it cannot install, it says what is needed and goes on: the machine may have the same under other names.
install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "This machine has no apt. If the build fails, install your system's equivalents of: $*" >&2
        return
    fi
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if [ "$(id -u)" -ne 0 ]; then
        if ! command -v sudo >/dev/null || ! { [ -t 0 ] || sudo -n true 2>/dev/null; }; then
            echo "Not root, so nothing is installed. Missing: ${missing[*]}" >&2
            return
        fi
        as_root=(sudo)
    fi
    echo "Installing with apt: ${missing[*]}" >&2
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update >&2 || echo "apt could not refresh all of its lists; trying with those that it has." >&2
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# cached_libraries NAME SCRIPT [ARGUMENT...]: prints the folder that the script, given it as its last argument, has
# filled. The script runs once for each version of itself.
cached_libraries() (
    name=$1
    shift
    folder=$(realpath -m "${FLIGHTREC_TEST_CACHE:-build/cache}/$name-libraries-$(sha256sum <"$1" | cut -c 1-12)")
    mkdir -p "${folder%/*}"
    exec 9>"$folder.lock"
    flock 9
    if [ ! -e "$folder/.complete" ]; then
        echo "building the libraries for $name, once" >&2
        rm -rf "$folder"
        if ! "$@" "$folder" >"$folder.log" 2>&1; then
            tail -n 30 "$folder.log" >&2
            echo "the libraries did not build: see $folder.log" >&2
            exit 1
        fi
        touch "$folder/.complete"
    fi
    echo "$folder"
)
