// Lets a test see the redop communicator that the drop-in has made.
#pragma once

#include <redop/redop.h>

#include <string>

namespace spy {

// NULL if there is none.
redop_comm_t behind(ncclComm *comm);
// Of the latest served call: "none" before the first, and "unserved" if there is no set-up.
std::string path(ncclComm *comm);

} // namespace spy
