# Sourced by the project's scripts: moves to the project's root, and says what must be installed and how.

set -euo pipefail

# A relative path from the caller means what it did where they typed it.
if [[ -n ${TERCEL_MODELS:-} ]]; then
  TERCEL_MODELS=$(realpath -ms -- "$TERCEL_MODELS")
fi
if [[ ${TERCEL_PYTHON:-} == */* ]]; then
  TERCEL_PYTHON=$(realpath -s -- "$TERCEL_PYTHON")
fi
caller_folder=$PWD
cd -- "$(dirname -- "$(realpath -- "${BASH_SOURCE[0]}")")/.."
export TERCEL_MODELS=${TERCEL_MODELS:-$(realpath -ms ../shared/models)}

# Debian 12's names.
build_packages=(
  g++ cmake ninja-build ccache pkg-config libprotozero-dev libflatbuffers-dev flatbuffers-compiler libfmt-dev
  libxxhash-dev libpcre2-dev libcli11-dev nlohmann-json3-dev opencl-c-headers
  libarchive-dev libbz2-dev liblzma-dev libzstd-dev nettle-dev zlib1g-dev
  libjpeg-dev libpng-dev libwebp-dev libgif-dev libexif-dev libstb-dev
)
python_packages=(python3 python3-venv python3-dev)
# PoCL's need for a loader also counts as met by the CUDA toolkit's, which is off the library path.
test_packages=(
  "${build_packages[@]}" "${python_packages[@]}" libgtest-dev libgmock-dev ocl-icd-libopencl1 pocl-opencl-icd oclgrind
)
lint_packages=("${test_packages[@]}" clang-format clang-tidy-22)  # It skips system headers, and so takes half the time of 14.

step() {
  printf '\n== %s\n' "$*" >&2
}

fail() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# install_packages NAME...: installs those that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Going on, in case it has its own versions of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  step "Installing Debian packages: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  # An unrelated source that cannot be reached fails the update, but need not fail the installation.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# use_python FOLDER REQUIREMENTS: sets $python to TERCEL_PYTHON, or else to a virtual environment that it keeps there.
use_python() {
  if [[ -n ${TERCEL_PYTHON:-} ]]; then
    python=$(command -v "$TERCEL_PYTHON") || fail "TERCEL_PYTHON is $TERCEL_PYTHON, which is not a program"
    return
  fi
  python=$PWD/$1/bin/python
  if ! cmp -s "$2" "$1/requirements.txt" || [[ ! -x $python ]]; then
    step "Installing $2 into $1"
    python3 -m venv --clear "$1"
    "$python" -m pip install --quiet --disable-pip-version-check --requirement "$2" >&2
    cp "$2" "$1/requirements.txt"
  fi
}

# conda_install FOLDER PACKAGE: from conda-forge, unless the folder is there.
conda_install() {
  [[ ! -d $1/lib ]] || return 0
  command -v micromamba >/dev/null ||
    fail "it needs micromamba (https://mamba.readthedocs.io) on the PATH; or, with conda, run:" \
      "conda create -p $1 -c conda-forge '$2'"
  step "Installing $2 into $1"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" >&2
}

# configure PRESET [OPTION...]
configure() {
  cmake --log-level=WARNING --preset "$@" >/dev/null
}

configure_with_python() {
  configure "$@" -DTERCEL_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python"
}

# build PRESET [OPTION...]
build() {
  cmake --build --parallel "$(nproc)" --preset "$@" >&2
}
