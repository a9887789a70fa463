/* Finding out what NCCL would about this rank's GPU: from NVML, sysfs, the topology file and NCCL's
 * settings. */
#ifndef REDOP_TEAM_MACHINE_H
#define REDOP_TEAM_MACHINE_H

#include "team/topology.h"

/* Fills all of `self` for the GPU at `bus_id`, as cuDeviceGetPCIBusId spells it. It is local, does
 * not wait for the GPU, and cannot fail: the record says what is unknown. Call it once an NCCL
 * communicator exists (see nccl_settings.h). `root` is "", or a folder that stands for / in tests.
 */
void machine_probe(topology_t *self, const char *bus_id, const char *root);

#endif
