// A match through a relay: the lobby, rollback, a late joiner and a desync.
#include "test.h"

typedef struct { int8_t push; } Orders;
typedef struct { int32_t places[3]; uint32_t luck, level; char motto[4]; } State;

static const tw_field orders_fields[] = {TW_FIELD(Orders, push, TW_I8)};
static const tw_field state_fields[] = {TW_FIELD(State, places, TW_I32, .count = 3), TW_FIELD(State, luck, TW_U32),
                                        TW_FIELD(State, level, TW_U32), TW_FIELD(State, motto, TW_STRING)};
static const tw_type types[] = {TW_TYPE(Orders, orders_fields, TW_INPUT), TW_TYPE(State, state_fields, TW_STATE)};
static const tw_protocol protocol = {.name = "lockstep", TW_TYPES(types)};

#define COMPARED_TICK 400

static tw_handle network, relay, sessions[3];
static State states[3], compared[3];
static size_t count;

static void step(size_t at, const tw_turn *turn) {
  uint32_t luck;
  for (size_t index = 0; index < turn->player_count; index++) {
    Orders orders;
    OK(tw_get_input(sessions[at], turn->players[index].id, TW_OUT(Orders, &orders)));
    states[at].places[turn->players[index].id] += orders.push;
  }
  OK(tw_random(sessions[at], 100, &luck));
  states[at].luck += luck;
  if (turn->tick == 1) states[at].level = turn->settings[0];
  // With no room for a zero, which a late joiner must get all the same.
  if (turn->tick == 1) memcpy(states[at].motto, "full", 4);
  if (turn->tick == COMPARED_TICK) compared[at] = states[at];
}

static void play(int frames) {
  static int frame;
  while (frames--) {
    OK(tw_advance(network, 1000.0 / 60));
    OK(tw_update(relay));
    for (size_t at = 0; at < count; at++, frame++) {
      OK(tw_update(sessions[at]));
      OK(tw_set_input(sessions[at], TW_IN(Orders, &(Orders){(int8_t)(1 + frame / 50 % 3)})));
      for (tw_turn turn; SOME(tw_next_turn(sessions[at], &states[at], &turn));) step(at, &turn);
    }
  }
}

static void enter(tw_options options) {
  options.network = network;
  OK(tw_join_match(&protocol, &options, ADDRESS, &sessions[count]));
  OK(tw_set_link(network, sessions[count++], 40, 2, 0.1));
  play(90);
  EXPECT(count_events(sessions[count - 1], TW_CONNECTED) == 1);
}

int main(void) {
  char room[128];
  tw_participant guest;
  OK(tw_simulate(3, &network));
  OK(tw_relay(&(tw_options){.network = network}, ADDRESS, &relay));
  enter((tw_options){.flags = TW_NEW_ROOM, .rollback = 8});
  OK(tw_get_text(sessions[0], TW_ROOM_CODE, room, sizeof room));
  enter((tw_options){.name = "blue", .room = room});
  OK(tw_get_participant(sessions[0], 1, &guest));
  EXPECT(strcmp(guest.name, "blue") == 0 && !guest.is_ready && !guest.is_local);

  FAILS(TW_ERROR_NOT_ALLOWED, "ready", tw_start(sessions[0], "\7", 1));
  OK(tw_set_ready(sessions[1], true));
  OK(tw_send(sessions[1], TW_NO_CLIENT, TW_ORDERED, "go", 2));
  play(30);
  tw_event event;
  do OK(tw_poll(sessions[0], &event));
  while (event.kind != TW_MESSAGE);
  EXPECT(event.player == 1 && strcmp(event.name, "blue") == 0 && strcmp((const char *)event.data, "go") == 0);
  OK(tw_start(sessions[0], "\7", 1));
  play(120);
  enter((tw_options){.room = room});
  play(300);

  tw_stats stats;
  OK(tw_get_stats(sessions[0], TW_NO_CLIENT, &stats));
  EXPECT(stats.corrections > 0 && compared[0].level == 7 && compared[0].places[2] > 0 && compared[0].luck > 0);
  for (size_t at = 0; at < count; at++) {
    EXPECT(memcmp(&compared[at], &compared[0], sizeof(State)) == 0);
    EXPECT(count_events(sessions[at], TW_DESYNC) == 0);
  }

  states[1].luck++;
  play(120);
  do OK(tw_poll(sessions[1], &event));
  while (event.kind != TW_DESYNC);
  EXPECT(strstr(event.name, "luck") != NULL);

  while (count) OK(tw_destroy(sessions[--count]));
  OK(tw_destroy(relay));
  OK(tw_destroy(network));
}
