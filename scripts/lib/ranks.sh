# shellcheck shell=bash
# Running several ranks on one machine.

# Loopback and shared memory only. Open MPI 4 calls the latter vader, and 5 still takes that name.
keep_mpi_local() {
    export OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export UCX_TLS=self,sm # for MPICH
    export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1
}

# start_ranks MPIRUN RANKS ARGUMENT...: on this machine, on whichever cores it has.
start_ranks() {
    local options=(--oversubscribe --bind-to none)
    [[ $("$1" --version 2>&1) != *HYDRA* ]] || options=(-launcher fork -hosts 127.0.0.1 -iface lo)
    "$1" -n "$2" "${options[@]}" "${@:3}"
}

# share_gpu RANKS: lets that many NCCL ranks use one GPU (NCCL 2.30 and later). Their blocks wait for
# each other, so all must fit on it at once.
share_gpu() {
    local blocks=$((128 / $1))
    keep_mpi_local
    export NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_NVLS_ENABLE=0
    export NCCL_MAX_CTAS=${NCCL_MAX_CTAS:-$((blocks < 32 ? blocks : 32))}
}

# Without MPS, processes take turns on a GPU and every barrier costs a time slice. This starts a
# private daemon that ends with the script, and fails if there is none to start.
start_mps() {
    [ -z "${CUDA_MPS_PIPE_DIRECTORY:-}" ] || return 0
    command -v nvidia-cuda-mps-control >/dev/null || return 1
    mps_folder=$(mktemp -d)
    export CUDA_MPS_PIPE_DIRECTORY=$mps_folder CUDA_MPS_LOG_DIRECTORY=$mps_folder
    trap stop_mps EXIT
    nvidia-cuda-mps-control -d
}

stop_mps() {
    echo quit | timeout 30 nvidia-cuda-mps-control || true
    rm -rf "$mps_folder"
}
