#!/bin/sh
# Installs one kind of package while an image is built: install_packages.sh apt|pip|npm
# KIND/wanted lists them, separated by NULs. KIND/fetched.tar, if present, holds what needed a login to download.
# It adds their versions to `versions`, and the digests of their files to `digests`.
set -eu
top=$(dirname "$0")
cd "$top/$1"

has() { command -v "$1" > /dev/null; }

apt_install() {
    has apt-get || { echo "error: the image has no apt-get to install $*" >&2; exit 1; }
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends -o APT::Cmd::Pattern-Only=true "$@"
    rm -rf /var/lib/apt/lists/*
}

# Libraries ship skills, and no arm may find one that it was not given. A package keeps its code.
remove_shipped_skills() {
    find "$@" -iname skill.md | while IFS= read -r manifest; do
        home=${manifest%/*}
        if [ "$(basename "${home%/*}")" = skills ] && [ ! -e "$home/__init__.py" ]; then
            rm -rf "$home"
        elif [ -d "$home" ]; then
            find "$home" -iname '*.md' -type f -exec rm {} +
        fi
    done
}

finish() {
    remove_shipped_skills "$@"
    find "$@" -type f -size -2048 ! -name '*.pyc' -exec sha256sum {} + >> "$top/digests"
    rm -rf fetched fetched.tar
}

install_apt() {
    # shellcheck disable=SC2046 # No name has a space or a wildcard.
    apt_install $(tr '\0' ' ' < wanted)
    # A virtual package has no version of its own.
    tr '\0' '\n' < wanted | cut -d= -f1 | xargs dpkg-query -W -f 'apt:${Package}=${Version}\n' >> "$top/versions" || true
}

install_pip() {
    python3 -m pip --version > /dev/null 2>&1 || apt_install python3-pip
    export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_NO_INPUT=1
    export PIP_PROGRESS_BAR=off PIP_RETRIES=2 PIP_ROOT_USER_ACTION=ignore
    if [ -d fetched ]; then export PIP_NO_INDEX=1 PIP_FIND_LINKS="$PWD/fetched"; fi
    xargs -0 python3 -m pip install --prefer-binary -- < wanted
    python3 -m pip list --format=freeze >> "$top/versions"
    site=$(python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    mkdir -p "$site"
    finish "$site"
}

install_npm() {
    # Programs go where even a login shell finds them, as it sets a PATH of its own.
    mkdir -p /usr/local/bin
    for program in node npm npx; do has $program || ln -s "$top/nodejs/bin/$program" /usr/local/bin/; done
    export npm_config_cache="$PWD/cache" npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
    if [ -d fetched ]; then
        mv fetched/* .
    else
        xargs -0 npm install --prefix . --ignore-scripts --git=false -- < wanted
    fi
    npm rebuild --prefix .
    npm ls --prefix . --all --parseable --long | sed -n 's/^[^:]*node_modules[^:]*:\([^:]*\).*/npm:\1/p' >> "$top/versions"
    # Node.js looks for this folder above every script.
    mkdir -p /node_modules
    ln -sf "$PWD"/node_modules/* /node_modules/
    if [ -d node_modules/.bin ]; then ln -sf "$PWD"/node_modules/.bin/* /usr/local/bin/; fi
    rm -rf cache
    finish "$PWD/node_modules"
}

if [ -f fetched.tar ]; then mkdir fetched && tar -xf fetched.tar -C fetched; fi
"install_$1"
