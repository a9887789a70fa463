"""ExactSum's datatype and op in mpi4py's reductions, under mpirun and with no drop-in."""

import importlib.util
import math
import sys
from array import array

if not importlib.util.find_spec("mpi4py"):
    print("SKIPPED: Python has no module mpi4py")
    sys.exit(77)

from mpi4py import MPI

from redop import ExactSum

world = MPI.COMM_WORLD
shares = [array("d", [1e300 * (1 - rank), 0.1 * rank, 2.0**-60]) for rank in range(3)]
datatype, merge = ExactSum.mpi()

sums = (ExactSum * 2)()
sums[0].add(shares[world.rank])
sums[1].add(shares[world.rank][2:], times=shares[world.rank][2:])
world.Allreduce(MPI.IN_PLACE, [sums, datatype], merge)
assert sums[0].round() == math.fsum(value for share in shares for value in share)
assert sums[1].round(3) == 2.0**-120

so_far = ExactSum()
world.Scan([ExactSum().add(shares[world.rank][1:]), datatype], [so_far, datatype], merge)
assert so_far.round() == math.fsum(x for share in shares[: world.rank + 1] for x in share[1:])

not_a_sum = array("d", [1])
merge.Reduce_local(array("d", [1]), not_a_sum)
assert math.isnan(not_a_sum[0])
merge.Free()
datatype.Free()
