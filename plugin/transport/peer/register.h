/* Registered buffers: the caller's own memory, mapped by every peer. */
#ifndef REDOP_TRANSPORT_PEER_REGISTER_H
#define REDOP_TRANSPORT_PEER_REGISTER_H

#include "transport/peer/peer.h"

/* These two are transport_t's. */
redop_status_t peer_register(const buffer_request_t *request);
redop_status_t peer_deregister(redop_comm_t comm, void *buffer);

/* The registration that lets peers use all of this buffer where it is, or NULL. */
const registration_t *registration_holding(const gpu_comm_t *comm, const void *buffer,
                                           size_t bytes);
void registration_release(gpu_comm_t *comm, registration_t *registration);

/* An NCCL window's start on every rank, as this one addresses it. */
redop_status_t window_addresses(const gpu_comm_t *comm, void *window, char **mapped);
void window_deregister(gpu_comm_t *comm, void *window);

#endif
