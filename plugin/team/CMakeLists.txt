target_sources(redop_support PRIVATE machine.c nccl_settings.c nvml.c topology.c topology_file.c)
