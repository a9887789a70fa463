// A simulated kernel has the system's C library, which the real header would declare again.
#pragma once
