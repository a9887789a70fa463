# shellcheck shell=bash
# Finding, installing and building what scripts/run and scripts/test need.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${BUILD_DIR:-$root/build}
wheels=$root/.deps/wheels
export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$root/.deps/python

say() { printf '%s\n' "$*" >&2; }

die() {
    say "error: $*"
    exit 1
}

has() { command -v "$1" >/dev/null; }

has_header() { echo "#include <$1>" | c++ -E -x c++ - >/dev/null 2>&1; }

# has_mpi [SUFFIX]
has_mpi() { has "mpirun${1:-}" && has "mpicc${1:-}" && echo '#include <mpi.h>' | "mpicc${1:-}" -E -x c - >/dev/null 2>&1; }

has_module() { python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))' "$1"; }

has_libfuzzer() { has clang && [ -n "$(find "$(clang -print-resource-dir)/" -name '*rt.fuzzer*')" ]; }

# require NEED...: each is a program, or one of the names below. Installs what is missing, or says how.
require() {
    local apt=() dnf=() need sudo=()
    for need in "$@"; do
        case $need in
            compiler) { has cc && has c++ && has make; } || apt+=(build-essential) dnf+=(gcc gcc-c++ make) ;;
            mpi) has_mpi || apt+=(openmpi-bin libopenmpi-dev) dnf+=(openmpi-devel) ;;
            # The second MPI that the drop-in is tested on. Debian ranks it below Open MPI, which
            # therefore keeps the plain names mpicc and mpirun.
            mpich) ! has mpicc.openmpi || has_mpi .mpich || apt+=(mpich libmpich-dev) ;;
            gfortran) has gfortran || apt+=(gfortran) dnf+=(gcc-gfortran) ;;
            gtest) has_header gtest/gtest.h || [ -n "${GTEST_ROOT:-}" ] || apt+=(libgtest-dev) dnf+=(gtest-devel) ;;
            libfuzzer) has_libfuzzer || apt+=(clang libclang-rt-dev) dnf+=(clang compiler-rt) ;;
            *) has "$need" || apt+=("$need") dnf+=("$need") ;;
        esac
    done
    [ ${#apt[@]} -gt 0 ] || return 0

    has apt-get || die "install these first: ${apt[*]} (Debian's names). On Fedora or RHEL:" \
        "sudo dnf install ${dnf[*]} && module load mpi"
    if [ "$(id -u)" -ne 0 ]; then
        sudo=(sudo)
        if ! has sudo || ! { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; then
            die "some packages are missing. Have an administrator run: apt-get install ${apt[*]}"
        fi
    fi
    say "Installing ${apt[*]}"
    "${sudo[@]}" apt-get update -qq -o Acquire::Retries=0 -o Acquire::http::Timeout=10 || true # one stale source need not stop the install
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${apt[@]}" >/dev/null ||
        die "could not install; run: sudo apt-get install ${apt[*]}"
}

# configure [CMAKE_ARGUMENT...]
configure() {
    local log
    log=$(cmake -S "$root" -B "$build" "$@" 2>&1) || die "CMake failed:"$'\n'"$log"
}

# compile [TARGET...]
compile() {
    say "Building in $build"
    local log=$build/build.log
    cmake --build "$build" --parallel "$(nproc)" ${1:+--target "$@"} >"$log" 2>&1 ||
        die "the build failed:"$'\n'"$(grep -v '^\[' "$log" | tail -n 40)"
}

info() { "$build/bin/redop-info" "$@"; }

# install_wheel WHAT PACKAGE: into the checkout, so that it needs no root and touches no environment.
install_wheel() {
    say "$1 was not found; installing $2 into $wheels"
    python3 -m pip install --quiet --no-deps --upgrade --retries 1 --target "$wheels" "$2" ||
        die "$1 is missing. Run: python3 -m pip install $2"
}

# require_python MODULE[:PACKAGE]...: installs into the checkout those that Python cannot import.
require_python() {
    local need missing=()
    for need in "$@"; do
        has_module "${need%%:*}" || missing+=("${need#*:}")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing ${missing[*]} into $root/.deps/python"
    python3 -m pip install --quiet --upgrade --retries 0 --target "$root/.deps/python" "${missing[@]}"
}

# require_gpu_libraries TARGET...: builds those again if it installs anything. CMake looks in
# .deps/wheels as it does in Python's own folders.
require_gpu_libraries() {
    local major nvrtc=nvidia-cuda-nvrtc installed=''
    major=$(info | sed -n 's/^ *Driver: *CUDA \([0-9]*\).*/\1/p')
    [ "$major" -ge 13 ] || nvrtc+=-cu12
    [ "$(info --nvrtc-version)" -gt 0 ] || { install_wheel NVRTC "$nvrtc==$major.*" && installed=yes; }
    [ "$(info --nccl-version)" -gt 0 ] || { install_wheel "NCCL 2.28 or later" "nvidia-nccl-cu$major" && installed=yes; }
    [ -n "$installed" ] || return 0
    configure -U 'REDOP_N*_LIBRARY' -U REDOP_NCCL_INCLUDE
    compile "$@"
}

# The tests imitate NVML, from its header. A full CUDA toolkit has that, and so has a small wheel.
require_nvml_header() {
    grep -q '^REDOP_NVML_INCLUDE:.*NOTFOUND' "$build/CMakeCache.txt" || return 0
    say "Installing NVML's header into $root/.deps/nvml"
    python3 -m pip install --quiet --no-deps --upgrade --retries 0 --target "$root/.deps/nvml" 'nvidia-nvml-dev==13.0.*' &&
        configure -DREDOP_NVML_INCLUDE="$root/.deps/nvml/nvidia/cu13/include"
}

# Every library and tool that `cmake --install` has, and no test.
build_the_tools() {
    [ -f "$build/CMakeCache.txt" ] || configure -DREDOP_TESTS=OFF
    configure
    compile redop-products
    [ "$(info --gpu-count)" -eq 0 ] || require_gpu_libraries redop-products
}
