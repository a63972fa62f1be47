#!/usr/bin/env bash
# Packs a built command with its licences and those of all that it is built from, and adds a checksum.
# Usage, at the top of the repository: .github/archive.sh BINARY TARGET OUT
set -euo pipefail
binary=$1 target=$2 out=$3

name=$("$binary" --version | tr ' ' -)-$target
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/$name" "$out"
cp "$binary" README.md LICENSE-APACHE LICENSE-MIT "$stage/$name"

cargo tree --locked --package bucketlog-cli --target "$target" --edges normal,no-proc-macro --prefix none |
    cut -d ' ' -f 1,2 >"$stage/linked"
cargo metadata --locked --format-version 1 --filter-platform "$target" |
    jq -r '.packages[] | select(.source) | ["\(.name) v\(.version)", .manifest_path, .license] | @tsv' |
    while IFS=$'\t' read -r package manifest licence; do
        grep -qxF "$package" "$stage/linked" || continue
        printf '\n======== %s: %s\n' "$package" "$licence"
        # At any depth, since some crates carry a C library with a licence of its own.
        find "$(dirname "$manifest")" -type f ! -name '*.rs' \
            \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'copyright*' -o -iname 'notice*' \) \
            -exec echo \; -exec cat {} \;
    done >"$stage/$name/THIRD-PARTY-LICENSES"

tar -czf "$out/$name.tar.gz" -C "$stage" "$name"
cd "$out"
shasum --algorithm 256 "$name.tar.gz" >"$name.tar.gz.sha256"
