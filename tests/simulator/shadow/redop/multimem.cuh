// All that the multimem kernel needs of the real header, when a stand-in plays the switch.
#pragma once

namespace redop::multimem {

enum op { add, min, max, bit_and, bit_or, bit_xor };

inline void fence_aliases() {}

} // namespace redop::multimem
