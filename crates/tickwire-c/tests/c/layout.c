// A struct grows only into its `reserved` member, so that a program which is already built keeps working.
#include "test.h"

// Its size on a 64-bit system, and the member that now lies where `reserved` first began.
#define KEEPS(Struct, size, member, offset) EXPECT(sizeof(Struct) == size && offsetof(Struct, member) == offset)

int main(void) {
  if (sizeof(void *) != 8) return 0;
  KEEPS(tw_field, 168, tolerance, 136);
  KEEPS(tw_protocol, 168, local_players, 104);
  KEEPS(tw_options, 272, replay_budget_ms, 144);
  KEEPS(tw_stats, 144, rollbacks, 80);
  KEEPS(tw_entity_info, 48, controller, 16);
  KEEPS(tw_tick, 48, reserved, 16);
}
