! Each of MPI's three Fortran bindings, and C, in turn on each rank, so that all mix in one call.
! With 4 ranks the contract's tree gives a sum of 0, where a running sum would give 1.
subroutine by_header(value)
    implicit none
    include 'mpif.h'
    real :: value
    integer :: error
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, error)
end subroutine

subroutine by_module(value)
    use mpi
    implicit none
    real :: value
    integer :: error
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_REAL4, MPI_SUM, MPI_COMM_WORLD, error)
end subroutine

program fortran
    use mpi_f08
    use, intrinsic :: iso_c_binding, only: c_float, c_int
    implicit none
    interface
        subroutine by_c(value) bind(c)
            import :: c_float
            real(c_float) :: value
        end subroutine
        subroutine start_in_c(value, request) bind(c)
            import :: c_int
            integer(c_int), asynchronous :: value
            integer(c_int) :: request
        end subroutine
    end interface
    real, parameter :: inputs(0:3) = [1e8, 1.0, -1e8, 1.0]
    integer :: rank, ranks, turn, located(2)
    integer, asynchronous :: later
    integer(8) :: long
    real :: value, pair(2)
    double precision :: wide_pair(2), wide
    double precision, asynchronous, save :: many(50000)
    complex(8) :: z
    logical :: all_even
    type(MPI_Request) :: request
    type(MPI_Datatype) :: by_precision

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (ranks /= 4) error stop 'it takes 4 ranks'

    do turn = 0, 3
        value = inputs(rank)
        select case (mod(rank + turn, 4))
        case (0)
            call by_header(value)
        case (1)
            call by_module(value)
        case (2)
            call by_c(value)
        case (3)
            call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_REAL, MPI_SUM, MPI_COMM_WORLD)
        end select
        if (abs(value) > 0) error stop 'mixed languages'
    end do

    later = rank + 1
    call start_in_c(later, request%MPI_VAL)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (later /= 10) error stop 'a request from C'

    many = rank + 1
    call MPI_Iallreduce(MPI_IN_PLACE, many, size(many), MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(nint(many) /= 4)) error stop 'MPI_DOUBLE_PRECISION'

    long = 2_8**40 + rank
    call MPI_Allreduce(MPI_IN_PLACE, long, 1, MPI_INTEGER8, MPI_MIN, MPI_COMM_WORLD)
    if (long /= 2_8**40) error stop 'MPI_INTEGER8'

    z = (0, 1)
    call MPI_Allreduce(MPI_IN_PLACE, z, 1, MPI_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD)
    if (abs(z - 1) > 0) error stop 'MPI_DOUBLE_COMPLEX'

    all_even = mod(rank, 2) == 0
    call MPI_Allreduce(MPI_IN_PLACE, all_even, 1, MPI_LOGICAL, MPI_LAND, MPI_COMM_WORLD)
    if (all_even) error stop 'MPI_LOGICAL'

    located = [rank / 2, 10 - rank]
    pair = located
    wide_pair = [dble(rank / 2), 1d15 - rank]
    call MPI_Allreduce(MPI_IN_PLACE, located, 1, MPI_2INTEGER, MPI_MAXLOC, MPI_COMM_WORLD)
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2REAL, MPI_MINLOC, MPI_COMM_WORLD)
    call MPI_Allreduce(MPI_IN_PLACE, wide_pair, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, MPI_COMM_WORLD)
    if (any(located /= [1, 7]) .or. any(nint(pair) /= [0, 9])) error stop 'pairs'
    if (any(abs(wide_pair - [1d0, 1d15 - 3]) > 0)) error stop 'MPI_2DOUBLE_PRECISION'

    wide = rank
    call MPI_Type_create_f90_real(15, 300, by_precision)
    call MPI_Allreduce(MPI_IN_PLACE, wide, 1, by_precision, MPI_SUM, MPI_COMM_WORLD)
    if (nint(wide) /= 6) error stop 'MPI_Type_create_f90_real'
    call MPI_Finalize()
end program
