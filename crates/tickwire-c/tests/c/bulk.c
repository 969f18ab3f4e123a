// Type ids, and reading and writing many entities in one call.
#include "test.h"

typedef struct { float x; uint16_t lap; } Body;
typedef struct { char text[8]; } Tag;
typedef struct { char text[16]; } LongTag;
typedef struct { int8_t run; } Controls;
typedef struct { uint8_t round; } Score;
// An engine's own object, with the component in the middle.
typedef struct { uint32_t before; Body body; uint32_t after; } Actor;

static const tw_field body_fields[] = {TW_FIELD(Body, x, TW_F32, .step = 0.5), TW_FIELD(Body, lap, TW_U16)};
static const tw_field tag_fields[] = {TW_FIELD(Tag, text, TW_STRING)};
static const tw_field long_tag_fields[] = {TW_FIELD(LongTag, text, TW_STRING)};
static const tw_field controls_fields[] = {TW_FIELD(Controls, run, TW_I8)};
static const tw_field score_fields[] = {TW_FIELD(Score, round, TW_U8)};
static const tw_type types[] = {
    TW_TYPE(Body, body_fields, TW_COMPONENT),
    TW_TYPE(Tag, tag_fields, TW_COMPONENT, .flags = TW_OWNER_WRITES),
    TW_TYPE(Controls, controls_fields, TW_INPUT),
    TW_TYPE(Score, score_fields, TW_RESOURCE),
};
static const tw_type long_types[] = {
    TW_TYPE(LongTag, long_tag_fields, TW_COMPONENT, .flags = TW_OWNER_WRITES, .wire_name = "Tag"),
};
static const tw_protocol protocol = {.name = "bulk", TW_TYPES(types)};
static const tw_protocol long_protocol = {.name = "bulk", TW_TYPES(long_types)};

enum { COUNT = 50 };
static tw_type_id body_id, tag_id, controls_id, score_id;
static tw_entity entities[COUNT];

static Body body_of(tw_handle world, tw_entity entity) {
  Body body;
  OK(tw_get(world, entity, TW_OUT(Body, &body)));
  return body;
}

static void a_stride_leaves_what_lies_between(tw_handle server) {
  Actor actors[COUNT];
  for (size_t i = 0; i < COUNT; i++) {
    OK(tw_spawn(server, TW_NO_ENTITY, &entities[i]));
    actors[i] = (Actor){1, {(float)i, (uint16_t)(100 + i)}, 2};
  }
  OK(tw_set_many(server, body_id, entities, COUNT, TW_EACH_MEMBER(actors, body)));
  for (size_t i = 0; i < COUNT; i++) {
    EXPECT(body_of(server, entities[i]).x == i && body_of(server, entities[i]).lap == 100 + i);
    actors[i].body = (Body){0, 0};
  }
  OK(tw_get_many(server, body_id, entities, COUNT, TW_EACH_MEMBER(actors, body), NULL));
  for (size_t i = 0; i < COUNT; i++)
    EXPECT(actors[i].before == 1 && actors[i].body.x == i && actors[i].body.lap == 100 + i && actors[i].after == 2);
}

static void what_is_missing_is_flagged_and_left_alone(tw_handle server) {
  const tw_entity some[] = {entities[3], spawn(server, TW_IN(Tag, &(Tag){"bare"})), 9999, entities[1]};
  Body bodies[] = {{-1, 0}, {-1, 0}, {-1, 0}, {-1, 0}};
  bool found[] = {false, true, true, false};
  NONE(tw_get_many(server, body_id, some, 4, TW_EACH(bodies), found));
  EXPECT(found[0] && !found[1] && !found[2] && found[3]);
  EXPECT(bodies[0].x == 3 && bodies[1].x == -1 && bodies[2].x == -1 && bodies[3].x == 1);
  OK(tw_get_many(server, body_id, NULL, 0, NULL, sizeof(Body), sizeof(Body), NULL));
  OK(tw_set_many(server, body_id, NULL, 0, NULL, sizeof(Body), sizeof(Body)));
}

static void all_are_listed_in_order(tw_handle world) {
  tw_entity listed[COUNT];
  Body bodies[COUNT];
  size_t count = 0;
  OK(tw_count_entities(world, body_id, &count));
  EXPECT(count == COUNT);
  count = 0;
  OK(tw_get_all(world, body_id, listed, COUNT, TW_EACH(bodies), &count));
  EXPECT(count == COUNT);
  for (size_t i = 0; i < COUNT; i++)
    EXPECT(listed[i] == entities[i] && bodies[i].lap == 100 + i && bodies[i].x == body_of(world, listed[i]).x);
}

static void a_mistake_writes_nothing(tw_handle server) {
  const size_t size = sizeof(Body);
  Body two[] = {{-1, 0}, {-1, 0}};
  tw_entity listed[] = {7, 7};
  size_t count = 7;
  tw_type_id id = 7;
  FAILS(TW_ERROR_ARGUMENT, "`Boddy` is not among", tw_find_type(server, "Boddy", &id));
  FAILS(TW_ERROR_ARGUMENT, "`id` is null", tw_find_type(server, "Body", NULL));
  FAILS(TW_ERROR_ARGUMENT, "no type has the id 0", tw_get_many(server, 0, entities, 2, TW_EACH(two), NULL));
  FAILS(TW_ERROR_ARGUMENT, "no type has the id 5", tw_set_many(server, 5, entities, 2, TW_EACH(two)));
  FAILS(TW_ERROR_ARGUMENT, "not a component or the input", tw_count_entities(server, score_id, &count));
  FAILS(TW_ERROR_ARGUMENT, "its table says 1", tw_get_many(server, controls_id, entities, 2, TW_EACH(two), NULL));
  FAILS(TW_ERROR_ARGUMENT, "`stride` is 4", tw_get_many(server, body_id, entities, 2, two, size, 4, NULL));
  FAILS(TW_ERROR_ARGUMENT, "no memory has", tw_get_many(server, body_id, entities, 2, two, size, SIZE_MAX, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`values` is null", tw_set_many(server, body_id, entities, 2, NULL, size, size));
  FAILS(TW_ERROR_ARGUMENT, "`entities` is null", tw_set_many(server, body_id, NULL, 2, TW_EACH(two)));
  FAILS(TW_ERROR_ARGUMENT, "`entities` is null", tw_get_all(server, body_id, NULL, 2, TW_EACH(two), &count));
  FAILS(TW_ERROR_ARGUMENT, "`count` is null", tw_get_all(server, body_id, listed, 2, TW_EACH(two), NULL));
  FAILS(TW_ERROR_TOO_LARGE, "50 entities", tw_get_all(server, body_id, listed, 2, TW_EACH(two), &count));
  const tw_entity no_entity[] = {entities[1], UINT64_MAX}, gone[] = {entities[1], 9999};
  FAILS(TW_ERROR_ENTITY, "at index 1", tw_get_many(server, body_id, no_entity, 2, TW_EACH(two), NULL));
  FAILS(TW_ERROR_ENTITY, "at index 1", tw_set_many(server, body_id, gone, 2, TW_EACH(two)));
  EXPECT(two[0].x == -1 && listed[0] == 7 && count == 7 && id == 7 && body_of(server, entities[1]).x == 1);

  Tag tags[] = {{"fine"}, {"\xff"}};
  FAILS(TW_ERROR_ARGUMENT, "at index 1: in `Tag.text`", tw_set_many(server, tag_id, entities, 2, TW_EACH(tags)));
  NONE(tw_get(server, entities[0], TW_OUT(Tag, &tags[0])));
}

static size_t rewinds;

// It writes to all, and a client's step leaves alone what it does not predict.
static void step(tw_handle game, const tw_tick *tick) {
  tw_entity driven[1];
  Controls controls[1];
  size_t count;
  OK(tw_get_all(game, controls_id, driven, 1, TW_EACH(controls), &count));
  if (count == 0) return;
  EXPECT(driven[0] == entities[0]);
  Body bodies[COUNT];
  OK(tw_get_many(game, body_id, entities, COUNT, TW_EACH(bodies), NULL));
  bodies[0].x += controls[0].run;
  if (!tick->is_authority) bodies[1].x = -5;
  OK(tw_set_many(game, body_id, entities, COUNT, TW_EACH(bodies)));
  EXPECT(body_of(game, entities[1]).x == 1);
  if (!tick->is_authority) return;
  tw_handle past;
  OK(tw_rewind(game, entities[0], &past));
  all_are_listed_in_order(past);
  rewinds++;
}

static void a_step_and_a_view_work_in_bulk(Rig *rig, tw_handle client) {
  OK(tw_control(rig->server, entities[0], rig->ids[0]));
  rig->step = step;
  OK(tw_set_input(client, TW_IN(Controls, &(Controls){1})));
  run(rig, 120);
  rig->step = NULL;
  const float truth = body_of(rig->server, entities[0]).x;
  EXPECT(truth > 60 && body_of(client, entities[0]).x > truth && rewinds > 60);

  tw_handle view;
  Body one[] = {{0, 0}};
  OK(tw_view(client, &view));
  all_are_listed_in_order(view);
  FAILS(TW_ERROR_NOT_ALLOWED, "can only be read", tw_set_many(view, body_id, entities, 1, TW_EACH(one)));
}

static void setting_what_was_read_keeps_the_rest_of_a_text(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  const tw_handle writer = join(&rig, &long_protocol), observer = join(&rig, &long_protocol);
  const tw_entity entity = spawn(rig.server, TW_IN(Tag, &(Tag){""}));
  OK(tw_set_owner(rig.server, entity, rig.ids[0]));
  run(&rig, 60);
  OK(tw_set(writer, entity, TW_IN(LongTag, &(LongTag){"Alexandrina"})));
  run(&rig, 60);

  Tag tags[1];
  OK(tw_get_many(rig.server, tag_id, &entity, 1, TW_EACH(tags), NULL));
  SAME(tags[0].text, "Alexand");
  OK(tw_set_many(rig.server, tag_id, &entity, 1, TW_EACH(tags)));
  run(&rig, 60);
  LongTag whole;
  OK(tw_get(observer, entity, TW_OUT(LongTag, &whole)));
  SAME(whole.text, "Alexandrina");
  finish(&rig);
}

int main(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  const tw_handle client = join(&rig, &protocol);
  OK(tw_find_type(rig.server, "Body", &body_id));
  OK(tw_find_type(rig.server, "Tag", &tag_id));
  OK(tw_find_type(client, "Controls", &controls_id));
  OK(tw_find_type(client, "Score", &score_id));
  a_stride_leaves_what_lies_between(rig.server);
  what_is_missing_is_flagged_and_left_alone(rig.server);
  all_are_listed_in_order(rig.server);
  a_mistake_writes_nothing(rig.server);
  run(&rig, 60);
  all_are_listed_in_order(client);
  a_step_and_a_view_work_in_bulk(&rig, client);
  finish(&rig);
  setting_what_was_read_keeps_the_rest_of_a_text();
}
