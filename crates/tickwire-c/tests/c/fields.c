// Every kind of field, through snapshots and through messages, also between builds that differ.
#include "test.h"

typedef enum { CALM, ANGRY, ASLEEP } Mood;
static const char *const moods[] = {"Calm", "Angry", "Asleep", NULL};

typedef struct { int16_t x, y; } Spot;
static const tw_field spot_fields[] = {TW_FIELD(Spot, x, TW_I16), TW_FIELD(Spot, y, TW_I16)};
static const tw_type spot_type = TW_TYPE(Spot, spot_fields, TW_DATA);

typedef union { Spot walk_to; uint32_t wait; } Goal;
static const char *const goals[] = {"Idle", "WalkTo", "Wait", NULL};
static const tw_field goal_fields[] = {TW_FIELD(Goal, walk_to, TW_STRUCT, .type = &spot_type),
                                       TW_FIELD(Goal, wait, TW_U32)};
static const tw_type goal_type = TW_TYPE(Goal, goal_fields, TW_DATA);

typedef struct {
  bool is_on;
  int8_t tiny;
  int64_t lowest;
  uint64_t highest;
  double exact;
  float rough, heading, turn[4];
  tw_entity friend_;
  char name[16], model[16];
  Mood mood;
  Spot path[3];
  size_t path_len;
  uint8_t bytes[8], bytes_len;
  int32_t prize;
  bool has_prize;
  Goal goal;
  int goal_tag;
  int unlisted;
} All;
static const tw_field all_fields[] = {
    TW_FIELD(All, is_on, TW_BOOL),
    TW_FIELD(All, tiny, TW_I8),
    TW_FIELD(All, lowest, TW_I64),
    TW_FIELD(All, highest, TW_U64),
    TW_FIELD(All, exact, TW_F64),
    TW_FIELD(All, rough, TW_F32, .step = 0.25),
    TW_FIELD(All, heading, TW_F32, .flags = TW_DEGREES),
    TW_FIELD(All, turn, TW_F32, .count = 4, .flags = TW_ROTATION),
    TW_FIELD(All, friend_, TW_ENTITY, .wire_name = "friend"),
    TW_FIELD(All, name, TW_STRING),
    TW_FIELD(All, model, TW_NAME),
    TW_FIELD(All, mood, TW_ENUM, .variants = moods),
    TW_LIST(All, path, path_len, TW_STRUCT, .type = &spot_type),
    TW_LIST(All, bytes, bytes_len, TW_U8),
    TW_OPTIONAL(All, prize, has_prize, TW_I32),
    TW_UNION(All, goal, goal_tag, .type = &goal_type, .variants = goals),
};
typedef struct { Mood mood; } Weather;
static const tw_field weather_fields[] = {TW_FIELD(Weather, mood, TW_ENUM, .variants = moods)};
static const tw_type types[] = {
    TW_TYPE(All, all_fields, TW_COMPONENT),
    TW_TYPE(Weather, weather_fields, TW_RESOURCE, .flags = TW_BARE),
};
static const tw_protocol protocol = {.name = "fields", TW_TYPES(types)};

// Another build: a shorter text, a renamed field, and one that the server lacks.
typedef struct { char name[5]; int8_t small; uint8_t lives; } Few;
static const tw_field few_fields[] = {
    TW_FIELD(Few, name, TW_STRING),
    TW_FIELD(Few, small, TW_I8, .was = "tiny"),
    TW_FIELD(Few, lives, TW_U8),
};
static const Few few_defaults = {.lives = 3};
static const tw_type few_types[] = {
    TW_TYPE(Few, few_fields, TW_COMPONENT, .defaults = &few_defaults, .wire_name = "All"),
};
static const tw_protocol few_protocol = {.name = "fields", TW_TYPES(few_types)};

static const All sent = {
    true, -128, INT64_MIN, UINT64_MAX, 0.1, 1.3f, 90, {0, 0.6f, 0, 0.8f}, 1, "Zo\xc3\xab \xc3\xa9t\xc3\xa9", "crate", ASLEEP,
    {{1, -2}, {3, -4}}, 2, {0, 255, 7}, 3, -9, true, {.walk_to = {5, 6}}, 1, 1,
};

static void check(const All *got) {
  EXPECT(got->is_on && got->tiny == -128 && got->lowest == INT64_MIN && got->highest == UINT64_MAX);
  EXPECT(got->exact == 0.1 && got->rough == 1.25f && got->heading == 90 && got->friend_ == 1);
  NEAR(got->turn[1], 0.6, 0.001);
  NEAR(got->turn[3], 0.8, 0.001);
  SAME(got->name, sent.name);
  SAME(got->model, "crate");
  EXPECT(got->mood == ASLEEP && got->path_len == 2 && got->path[1].y == -4);
  EXPECT(got->bytes_len == 3 && memcmp(got->bytes, sent.bytes, 3) == 0);
  EXPECT(got->has_prize && got->prize == -9 && got->goal_tag == 1 && got->goal.walk_to.y == 6);
  EXPECT(got->unlisted == 77);
}

static tw_change next_change(tw_handle client) {
  tw_change change;
  OK(tw_poll_change(client, &change));
  return change;
}

// What is owner-only stays so inside a struct, a list and a union.
typedef struct { uint8_t rank; } Card;
static const tw_field card_fields[] = {TW_FIELD(Card, rank, TW_U8)};
static const tw_type card_type = TW_TYPE(Card, card_fields, TW_DATA, .flags = TW_OWNER_ONLY);
static const tw_field plan_fields[] = {TW_FIELD(Goal, walk_to, TW_STRUCT, .type = &spot_type, .flags = TW_OWNER_ONLY),
                                       TW_FIELD(Goal, wait, TW_U32, .flags = TW_OWNER_ONLY)};
static const tw_type plan_type = TW_TYPE(Goal, plan_fields, TW_DATA);
typedef struct { uint8_t chips; Card top, hand[2]; uint8_t hand_len; Goal first, second; int first_tag, second_tag; } Seat;
static const tw_field seat_fields[] = {
    TW_FIELD(Seat, chips, TW_U8),
    TW_FIELD(Seat, top, TW_STRUCT, .type = &card_type),
    TW_LIST(Seat, hand, hand_len, TW_STRUCT, .type = &card_type),
    TW_UNION(Seat, first, first_tag, .type = &plan_type, .variants = goals),
    TW_UNION(Seat, second, second_tag, .type = &plan_type, .variants = goals),
};

static void secrets(void) {
  static const tw_type seat_types[] = {TW_TYPE(Seat, seat_fields, TW_COMPONENT)};
  static const tw_protocol cards = {.name = "cards", TW_TYPES(seat_types)};
  const Seat seat = {5, {7}, {{7}, {7}}, 2, {.walk_to = {7, 7}}, {.wait = 7}, 1, 2};
  Rig rig = serve(&cards, (tw_options){0});
  join(&rig, &cards), join(&rig, &cards);
  const tw_entity entity = spawn(rig.server, TW_IN(Seat, &seat));
  OK(tw_allow(rig.server, entity, "Seat", rig.ids[1], true));
  run(&rig, 60);
  for (int is_allowed = 0; is_allowed < 2; is_allowed++) {
    Seat got;
    OK(tw_get(rig.clients[is_allowed], entity, TW_OUT(Seat, &got)));
    EXPECT(got.chips == 5 && got.top.rank == 7 * is_allowed && got.hand_len == 2 * is_allowed);
    EXPECT(got.first.walk_to.x == 7 * is_allowed && got.second.wait == 7u * is_allowed);
  }
  finish(&rig);

  static const tw_field bare_fields[] = {TW_FIELD(Card, rank, TW_U8, .flags = TW_OWNER_ONLY)};
  static const tw_type bare_types[] = {TW_TYPE(Card, bare_fields, TW_COMPONENT, .flags = TW_BARE)};
  static const tw_protocol bare = {.name = "bare", TW_TYPES(bare_types)};
  FAILS(TW_ERROR_ARGUMENT, "give the type", tw_listen(&bare, NULL, NULL, &rig.server));
}

int main(void) {
  secrets();
  Rig rig = serve(&protocol, (tw_options){0});
  const tw_handle client = join(&rig, &protocol), other = join(&rig, &few_protocol);
  const tw_entity entity = spawn(rig.server, TW_IN(All, &sent));
  run(&rig, 60);

  All got = {.unlisted = 77};
  OK(tw_get(client, entity, TW_OUT(All, &got)));
  check(&got);
  EXPECT(next_change(client).kind == TW_SPAWNED);
  SAME(next_change(client).type_name, "All");

  Few few;
  OK(tw_get(other, entity, TW_OUT(Few, &few)));
  SAME(few.name, "Zo\xc3\xab");
  EXPECT(few.small == -128 && few.lives == 3);
  EXPECT(strstr(await(&rig, other, TW_WARNING).text, "name") != NULL);

  got.has_prize = false, got.path_len = 0, got.goal_tag = 2, got.goal.wait = 4000000000u;
  OK(tw_set(rig.server, entity, TW_IN(All, &got)));
  run(&rig, 60);
  got = sent;
  OK(tw_get(client, entity, TW_OUT(All, &got)));
  EXPECT(!got.has_prize && got.path_len == 0 && got.goal_tag == 2 && got.goal.wait == 4000000000u);
  EXPECT(next_change(client).kind == TW_CHANGED);

  Weather weather;
  NONE(tw_get(client, TW_NO_ENTITY, TW_OUT(Weather, &weather)));
  OK(tw_set(rig.server, TW_NO_ENTITY, TW_IN(Weather, &(Weather){ANGRY})));
  OK(tw_despawn(rig.server, entity));
  run(&rig, 60);
  OK(tw_get(client, TW_NO_ENTITY, TW_OUT(Weather, &weather)));
  EXPECT(weather.mood == ANGRY);
  NONE(tw_get(client, entity, TW_OUT(All, &got)));

  uint8_t packed[128];
  size_t size;
  FAILS(TW_ERROR_TOO_LARGE, "are needed", tw_encode(client, TW_IN(All, &sent), packed, 2, &size));
  OK(tw_encode(client, TW_IN(All, &sent), packed, size, &size));
  OK(tw_send(client, TW_NO_CLIENT, TW_ORDERED, packed, size));
  const tw_event message = await(&rig, rig.server, TW_MESSAGE);
  got = (All){.unlisted = 77};
  OK(tw_decode(rig.server, message.data, message.size, TW_OUT(All, &got)));
  check(&got);
  for (size_t cut = 0; cut < size / 2; cut++)
    EXPECT(tw_decode(rig.server, packed, cut, TW_OUT(All, &got)) == TW_ERROR_ARGUMENT);
  finish(&rig);
}
