// Both sides of the limits on tables, and the far side of the one on saved states.
#include "test.h"

static tw_status try_type(tw_type type) {
  tw_handle server;
  type.role = TW_COMPONENT;
  const tw_status status = tw_listen(&(tw_protocol){.name = "t", .types = &type, .type_count = 1}, NULL, NULL, &server);
  if (status == TW_OK) OK(tw_destroy(server));
  return status;
}

static void structs_lie_16_deep(void) {
  tw_type types[17];
  tw_field fields[17];
  for (size_t at = 0; at < 17; at++) {
    fields[at] = (tw_field){.name = "inner", .size = 1, .kind = at ? TW_STRUCT : TW_U8, .type = at ? &types[at - 1] : NULL};
    types[at] = (tw_type){.name = "Shell", .size = 1, .fields = &fields[at], .field_count = 1};
  }
  OK(try_type(types[15]));
  FAILS(TW_ERROR_ARGUMENT, "more than 16 deep", try_type(types[16]));
}

static void tables_have_65536_fields(void) {
  static char names[512][8];
  static tw_field cells[255], rows[512];
  const tw_type row = {.name = "Row", .size = 255, .fields = cells, .field_count = 255};
  for (size_t at = 0; at < 512; at++) {
    snprintf(names[at], sizeof names[at], "f%u", (unsigned)at);
    const tw_field byte = {.name = names[at], .offset = at, .size = 1, .kind = TW_U8};
    if (at < 255) cells[at] = byte;
    rows[at] = at < 255 ? (tw_field){.name = names[at], .offset = 512 + 255 * at, .size = 255, .kind = TW_STRUCT, .type = &row} : byte;
  }
  tw_type grid = {.name = "Grid", .size = 512 + 255 * 255, .fields = rows, .field_count = 510};
  OK(try_type(grid));
  // The schema counts the component too.
  grid.field_count++;
  FAILS(TW_ERROR_ARGUMENT, "at most 65536 fields", try_type(grid));
  grid.field_count++;
  FAILS(TW_ERROR_ARGUMENT, "more than 65536 fields", try_type(grid));
}

static size_t save_too_much(const void *state, uint8_t *buffer, size_t capacity) {
  EXPECT(state && !buffer && !capacity);
  return ((size_t)1 << 30) + 1;
}

static bool load_nothing(void *state, const uint8_t *saved, size_t size) { return state && saved && !size; }

static void a_state_over_1_gib_is_not_saved(void) {
  typedef struct { int8_t push; } Orders;
  static const tw_field fields[] = {TW_FIELD(Orders, push, TW_I8)};
  static const tw_type types[] = {TW_TYPE(Orders, fields, TW_INPUT)};
  const tw_protocol protocol = {.name = "large", TW_TYPES(types), .save = save_too_much, .load = load_nothing};
  tw_handle network, relay, session;
  int state = 0, turns = 0, warnings = 0;
  OK(tw_simulate(1, &network));
  OK(tw_relay(&(tw_options){.network = network}, ADDRESS, &relay));
  OK(tw_join_match(&protocol, &(tw_options){.network = network, .flags = TW_NEW_ROOM}, ADDRESS, &session));
  for (int frame = 0; frame < 120; frame++) {
    OK(tw_advance(network, 1000.0 / 60));
    OK(tw_update(relay));
    OK(tw_update(session));
    if (frame == 30) OK(tw_start(session, "", 0));
    for (tw_turn turn; SOME(tw_next_turn(session, &state, &turn));) turns++;
    for (tw_event event; SOME(tw_poll(session, &event));)
      warnings += event.kind == TW_WARNING && strstr(event.text, "the limit is 1073741824");
  }
  EXPECT(turns > 60 && warnings > 0);
  OK(tw_destroy(session));
  OK(tw_destroy(relay));
  OK(tw_destroy(network));
}

int main(void) {
  structs_lie_16_deep();
  // This one takes half a minute under valgrind.
  if (!getenv("TICKWIRE_C_RUNNER")) tables_have_65536_fields();
  a_state_over_1_gib_is_not_saved();
}
