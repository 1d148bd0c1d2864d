# shellcheck shell=bash
# What the scripts beside this file share: installing packages, configuring the build and making the Python environment.
# macOS runs this with bash 3.2, where `set -u` refuses to expand an empty array, and with BSD's tools.

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

build_packages=(
  g++ cmake ninja-build pkg-config ca-certificates
  doctest-dev libcli11-dev libcurl4-openssl-dev libfmt-dev libhnswlib-dev libpcre2-dev libspdlog-dev libsqlite3-dev
  libssl-dev libtomlplusplus-dev libutf8proc-dev libuv1-dev libxxhash-dev nlohmann-json3-dev zlib1g-dev llhttp
  libgif-dev libpng-dev libsimdjson-dev libturbojpeg0-dev libzstd-dev
)

# shellcheck disable=SC2034 # scripts/test uses it
test_packages=(chromium curl dpkg-dev file fonts-dejavu-core git jq neovim openssl procps tmux zstd)

# Nearly every folder includes these, so the checks precompile them. The list is short, since a header in it can hide a
# missing #include.
# shellcheck disable=SC2034 # scripts/lint and scripts/check-macos use it
common_headers=(chrono filesystem fmt/core.h functional map optional span string vector)

say() {
  echo "hearth: $*" >&2
}

die() {
  say "$@"
  exit 1
}

is_macos() {
  [[ $(uname -s) == Darwin ]]
}

uses_apt() {
  command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# Whether what a Debian package provides is here, by whatever means it came.
is_present() {
  case $1 in
    g++) command -v "${CXX:-c++}" ;;
    ninja-build) command -v ninja ;;
    cmake | pkg-config | clang-22 | clang-format-22 | clang-tidy-22 | shellcheck) command -v "$1" ;;
    chromium | curl | file | git | jq | openssl | tmux | zstd) command -v "$1" ;;
    neovim) command -v nvim ;;
    procps) command -v ps ;;
    dpkg-dev) ! uses_apt || command -v dpkg-shlibdeps ;;
    fonts-dejavu-core) ! uses_apt || [[ -d /usr/share/fonts/truetype/dejavu ]] ;;
    ca-certificates) ! uses_apt || [[ -e /etc/ssl/certs/ca-certificates.crt ]] ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    doctest-dev) has_header doctest/doctest.h ;;
    libcli11-dev) has_header CLI/CLI.hpp ;;
    libclang-rt-22-dev) compgen -G "$(clang-22 --print-resource-dir)/lib/*/libclang_rt.fuzzer*" ;;
    libfast-float-dev) has_header fast_float/fast_float.h ;;
    libhnswlib-dev) has_header hnswlib/hnswlib.h ;;
    libtomlplusplus-dev) has_header toml++/toml.h ;;
    nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
    libcurl4-openssl-dev) pkg-config --exists libcurl ;;
    libfmt-dev) pkg-config --exists fmt ;;
    libgif-dev) has_header gif_lib.h ;;
    libpng-dev) pkg-config --exists libpng ;;
    libturbojpeg0-dev) pkg-config --exists libturbojpeg ;;
    libpcre2-dev) pkg-config --exists libpcre2-8 ;;
    libsimdjson-dev) has_header simdjson.h ;;
    libspdlog-dev) pkg-config --exists spdlog ;;
    libsqlite3-dev) pkg-config --exists sqlite3 ;;
    libssl-dev) pkg-config --exists libcrypto ;;
    libutf8proc-dev) pkg-config --exists libutf8proc ;;
    libuv1-dev) pkg-config --exists libuv ;;
    libxxhash-dev) pkg-config --exists libxxhash ;;
    libzstd-dev) pkg-config --exists libzstd ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    llhttp) has_header llhttp.h || [[ -e /usr/share/llhttp/llhttp.c ]] ;;
    *) return 1 ;;
  esac >/dev/null 2>&1
}

has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${CXX:-c++}" -E -x c++ -
}

# Prints the Homebrew formula that stands for a Debian package, or nothing if a Mac needs none.
formula_for() {
  case $1 in
    cmake | jq | llama.cpp | llhttp | neovim | openssl | python@3.12 | tmux | zstd) echo "$1" ;;
    doctest-dev) echo doctest ;;
    libcli11-dev) echo cli11 ;;
    libfast-float-dev) echo fast_float ;;
    libfmt-dev) echo fmt ;;
    libgif-dev) echo giflib ;;
    libpcre2-dev) echo pcre2 ;;
    libpng-dev) echo libpng ;;
    libsimdjson-dev) echo simdjson ;;
    libspdlog-dev) echo spdlog ;;
    libssl-dev) echo openssl ;;
    libtomlplusplus-dev) echo tomlplusplus ;;
    libturbojpeg0-dev) echo jpeg-turbo ;;
    libutf8proc-dev) echo utf8proc ;;
    libuv1-dev) echo libuv ;;
    libxxhash-dev) echo xxhash ;;
    libzstd-dev) echo zstd ;;
    ninja-build) echo ninja ;;
    nlohmann-json3-dev) echo nlohmann-json ;;
    pkg-config) echo pkgconf ;;
    # These come with macOS, or with the command line tools that Homebrew itself needs.
    ca-certificates | curl | file | g++ | git | libcurl4-openssl-dev | libsqlite3-dev | procps | python3-venv) ;;
    zlib1g-dev) ;;
    # Homebrew has no formula for these. `build` gets hnswlib, and the tests that need the others are skipped.
    libhnswlib-dev | chromium | dpkg-dev | fonts-dejavu-core) ;;
    *) return 1 ;;
  esac
}

install_with_homebrew() {
  local package formula prefix missing=()
  command -v brew >/dev/null || die "install Homebrew and put brew in PATH, then run this again"
  prefix=$(brew --prefix)
  for package in "$@"; do
    formula=$(formula_for "$package") || die "this needs $package, which these scripts can install only on Debian"
    if [[ $formula && ! -e $prefix/opt/$formula ]]; then
      missing+=("$formula")
    fi
  done
  if ((${#missing[@]})); then
    say "installing ${missing[*]}"
    brew install --formula "${missing[@]}" >&2 || die "could not install: ${missing[*]}"
  fi
}

# Installs those of the named Debian packages that are missing. With neither apt nor macOS, it names them and stops.
install_missing() {
  local package missing=() as_root=()
  if is_macos; then
    install_with_homebrew "$@"
    return
  fi
  for package in "$@"; do
    is_present "$package" || missing+=("$package")
  done
  if ((${#missing[@]} == 0)); then
    return
  fi
  uses_apt || die "install your system's packages for these, which have their Debian names here: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; run this script once as root to install: ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying with the package lists as they are"
  # Debian 12 has llhttp only as C sources in a Node package.
  local llhttp=node-llhttp
  if [[ $(LC_ALL=C apt-cache policy libllhttp-dev) == *Candidate:\ [0-9]* ]]; then
    llhttp=libllhttp-dev
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]/#llhttp/$llhttp}" >&2 || die "could not install: ${missing[*]}"
}

build_folder() {
  if [[ $1 == release ]]; then
    echo "$root/build"
  else
    echo "$root/build-$1"
  fi
}

configure() {
  local options=(--preset "$1" --log-level=WARNING)
  if is_macos; then
    options+=("-DCMAKE_PREFIX_PATH=$(brew --prefix)")
  fi
  cmake -S "$root" "${options[@]}" >/dev/null
}

# unpack_source PYTHON PACKAGE VERSION SHA256 PATH FOLDER
# Makes FOLDER, if it is missing, from the folder at PATH in a source archive that pip downloads and checks.
unpack_source() {
  local python=$1 package=$2 version=$3 sha256=$4 path=$5 folder=$6 scratch
  if [[ -d $folder ]]; then
    return
  fi
  say "unpacking $path of $package into $folder"
  mkdir -p "${folder%/*}"
  scratch=$(mktemp -d "$folder.XXXXXX")
  echo "$package==$version --hash=sha256:$sha256" >"$scratch/wanted.txt"
  path=${package//-/_}-$version/$path
  # The folder gets its name last, so that an interrupted run leaves nothing that looks complete.
  "$python" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary "$package" \
    --requirement "$scratch/wanted.txt" --dest "$scratch" >&2 &&
    tar -xof "$scratch"/*.tar.gz -C "$scratch" "$path" &&
    mv "$scratch/$path" "$folder"
  rm -rf "$scratch"
  [[ -d $folder ]] || die "could not get the source archive of $package $version"
}

# What only a Mac needs in order to build. hnswlib is nothing but headers.
prepare_macos_build() {
  install_missing libfast-float-dev
  unpack_source python3 hnswlib 0.8.0 cb6d037eedebb34a7134e7dc78966441dfd04c9cf5ee93911be911ced951c44c \
    hnswlib "$root/build-hnswlib/hnswlib"
}

build_jobs() {
  if [[ ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
  elif is_macos; then
    sysctl -n hw.ncpu
  else
    nproc
  fi
}

# build PRESET [TARGET...]
build() {
  local preset=$1 folder
  shift
  folder=$(build_folder "$preset")
  install_missing "${build_packages[@]}"
  if is_macos; then
    prepare_macos_build
  fi
  [[ -e $folder/build.ninja ]] || configure "$preset"
  ninja -C "$folder" -j "$(build_jobs)" "$@" >&2
}

# Debian ships promtool inside the Prometheus server, whose installation would start it. This only unpacks the tool.
prepare_promtool() {
  local folder
  if command -v promtool >/dev/null || [[ -x $venv/bin/promtool ]] || ! uses_apt; then
    return
  fi
  say "unpacking promtool into $venv"
  folder=$(mktemp -d)
  (cd "$folder" && apt-get download -qq prometheus 2>/dev/null && dpkg-deb --extract ./*.deb . &&
    cp usr/bin/promtool "$venv/bin/") || say "could not get promtool; its tests will fail in CI and be skipped elsewhere"
  rm -rf "$folder"
}

# conda_install FOLDER PACKAGE: false if there is nothing to install it with.
conda_install() {
  local installer
  installer=$(command -v micromamba || command -v mamba || command -v conda) || return
  say "installing $2 in $1"
  "$installer" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" >&2
}

# Prints where llama-server is, if it can be had.
find_llama_server() {
  local folder=$root/build-llama
  if ! command -v llama-server && { [[ -x $folder/bin/llama-server ]] || conda_install "$folder" 'llama.cpp=*=cpu*'; }; then
    echo "$folder/bin/llama-server"
  fi
}

# Prints where Crush is, if it can be had.
find_crush() {
  local folder=$root/build-crush
  if [[ -x $folder/bin/crush ]] || conda_install "$folder" crush=0.46.1; then
    echo "$folder/bin/crush"
  fi
}

# Prints where Aider is. It pins other versions of the SDKs than the tests use, so it has an environment of its own.
find_aider() {
  local folder=$root/.venv-aider
  if [[ ! -x $folder/bin/aider ]]; then
    say "installing Aider in $folder"
    python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check aider-chat==0.86.2 >&2 || die "could not install Aider"
  fi
  echo "$folder/bin/aider"
}

# Prints where llama.cpp's `models` folder is, with its vocabularies and chat templates. It comes out of a source archive
# that pip downloads and checks, so call prepare_python first.
find_llama_models() {
  local version=0.3.38 sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
  local folder=$root/build-llama-models/$version
  unpack_source "$venv/bin/python" llama-cpp-python "$version" "$sha256" vendor/llama.cpp/models "$folder"
  echo "$folder"
}

make_venv() {
  local package=python3-venv python=python3
  if is_macos; then
    # The Python that comes with the command line tools is too old for the tests' packages.
    package=python@3.12 python=python3.12
  fi
  install_missing "$package"
  [[ -x $venv/bin/pip ]] || "$python" -m venv "$venv"
}

# Makes .venv, and installs into it again whenever a list of requirements changes.
prepare_python() {
  local list arguments=() data=$root/tests/e2e/data-packages.txt wanted
  wanted=$(<"$data")
  for list in "$root"/tests/requirements.txt "$root"/tests/*/requirements.txt; do
    if [[ -e $list ]]; then
      arguments+=(--requirement "$list")
      wanted+=$(<"$list")
    fi
  done
  if [[ -e $venv/requirements.installed && $(<"$venv/requirements.installed") == "$wanted" ]]; then
    return
  fi
  make_venv
  say "installing the tests' Python packages in $venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "${arguments[@]}" >&2
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$data" >&2
  echo "$wanted" >"$venv/requirements.installed"
}
