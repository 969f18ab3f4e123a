// Inputs, prediction, views, rewinds, events and interest.
#include "test.h"

typedef struct { int8_t run; bool fire; } Controls;
typedef struct { float at[2]; uint8_t secret; } Body;
typedef struct { uint16_t age; } Rocket;
typedef struct { uint8_t power; } Bang;

static const tw_field controls_fields[] = {TW_FIELD(Controls, run, TW_I8),
                                           TW_FIELD(Controls, fire, TW_BOOL, .flags = TW_PRESS)};
static const tw_field body_fields[] = {TW_FIELD(Body, at, TW_F32, .count = 2, .step = 0.125, .flags = TW_POSITION),
                                       TW_FIELD(Body, secret, TW_U8, .flags = TW_OWNER_ONLY)};
static const tw_field rocket_fields[] = {TW_FIELD(Rocket, age, TW_U16)};
static const tw_field bang_fields[] = {TW_FIELD(Bang, power, TW_U8)};
static const tw_type types[] = {
    TW_TYPE(Controls, controls_fields, TW_INPUT),
    TW_TYPE(Body, body_fields, TW_COMPONENT),
    TW_TYPE(Rocket, rocket_fields, TW_COMPONENT),
    TW_TYPE(Bang, bang_fields, TW_EVENT),
};
static const tw_protocol protocol = {.name = "prediction", TW_TYPES(types), .send_rate = 20};

static tw_entity runner, shooter;
static float runner_as_shot_at;

static Body body_of(tw_handle world, tw_entity entity) {
  Body body;
  OK(tw_get(world, entity, TW_OUT(Body, &body)));
  return body;
}

static float shown(tw_handle client, tw_entity entity) {
  tw_handle view;
  OK(tw_view(client, &view));
  return body_of(view, entity).at[0];
}

static bool imagines_a_bang;

static void step(tw_handle game, const tw_tick *tick) {
  if (imagines_a_bang && !tick->is_authority && !tick->is_replay) {
    OK(tw_emit(game, runner, TW_IN(Bang, &(Bang){3})));
    imagines_a_bang = false;
  }
  for (tw_entity entity = TW_NO_ENTITY; SOME(tw_next_entity(game, "Controls", &entity));) {
    Controls controls;
    Body body;
    if (!SOME(tw_get(game, entity, TW_OUT(Body, &body)))) continue;
    OK(tw_get(game, entity, TW_OUT(Controls, &controls)));
    body.at[0] += controls.run;
    OK(tw_set(game, entity, TW_IN(Body, &body)));
    if (!controls.fire) continue;

    tw_entity rocket;
    tw_handle past;
    OK(tw_spawn(game, entity, &rocket));
    OK(tw_set(game, rocket, TW_IN(Rocket, &(Rocket){0})));
    OK(tw_emit(game, entity, TW_IN(Bang, &(Bang){9})));
    OK(tw_rewind(game, entity, &past));
    if (tick->is_authority) runner_as_shot_at = body_of(past, runner).at[0];
  }
}

static void play(Rig *rig, tw_handle first, tw_handle second) {
  OK(tw_set_input(first, TW_IN(Controls, &(Controls){.run = 1})));
  run(rig, 120);
  const float truth = body_of(rig->server, runner).at[0], seen = shown(second, runner);
  EXPECT(shown(first, runner) > truth && truth > seen + 3);
  EXPECT(body_of(first, runner).secret == 5 && body_of(second, runner).secret == 0);

  OK(tw_set_input(second, TW_IN(Controls, &(Controls){.fire = true})));
  run(rig, 1);
  Bang bang;
  tw_event event;
  do OK(tw_poll(second, &event));
  while (event.kind != TW_EMITTED);
  OK(tw_read(second, TW_OUT(Bang, &bang)));
  EXPECT(bang.power == 9 && event.entity == shooter);

  Rocket rocket;
  event = await(rig, second, TW_SPAWN_CONFIRMED);
  OK(tw_get(rig->server, event.entity, TW_OUT(Rocket, &rocket)));
  NEAR(runner_as_shot_at, seen, 2);
  EXPECT(await(rig, first, TW_EMITTED).entity == shooter);
  for (int frame = 0; frame < 60; frame++, run(rig, 1)) EXPECT(count_events(second, TW_EMITTED) == 0);

  tw_stats before, after;
  char mistake[256];
  Body pushed = body_of(rig->server, runner);
  pushed.at[1] = 50;
  OK(tw_get_stats(first, TW_NO_CLIENT, &before));
  EXPECT(before.corrections <= before.late_inputs);
  OK(tw_set(rig->server, runner, TW_IN(Body, &pushed)));
  run(rig, 60);
  OK(tw_get_stats(first, TW_NO_CLIENT, &after));
  OK(tw_get_text(first, TW_MISPREDICTION, mistake, sizeof mistake));
  EXPECT(after.corrections > before.corrections && body_of(first, runner).at[1] == 50 && strstr(mistake, "Body"));
}

static void the_clock_and_control(const Rig *rig, tw_handle first) {
  tw_clock clock;
  OK(tw_set_paused(rig->server, true));
  run(rig, 60);
  OK(tw_get_clock(first, &clock));
  const float stopped = body_of(rig->server, runner).at[0];
  EXPECT(clock.is_paused && shown(first, runner) == stopped);

  EXPECT(tw_set_time_scale(rig->server, 0) < 0 && tw_set_paused(first, false) < 0);
  OK(tw_set_time_scale(rig->server, 0.5));
  OK(tw_set_paused(rig->server, false));
  run(rig, 60);
  const float before = body_of(rig->server, runner).at[0];
  run(rig, 60);
  OK(tw_get_clock(first, &clock));
  EXPECT(!clock.is_paused && clock.time_scale == 0.5);
  NEAR(body_of(rig->server, runner).at[0], before + 30, 1.5);
  OK(tw_set_time_scale(rig->server, 1));
  run(rig, 60);

  Bang bang;
  imagines_a_bang = true;
  EXPECT(await(rig, first, TW_EVENT_WITHDRAWN).entity == runner);
  OK(tw_read(first, TW_OUT(Bang, &bang)));
  EXPECT(bang.power == 3);

  OK(tw_control(rig->server, runner, TW_NO_CLIENT));
  const float left_at = body_of(rig->server, runner).at[0];
  run(rig, 60);
  EXPECT(body_of(rig->server, runner).at[0] == left_at);
  OK(tw_control(rig->server, runner, rig->ids[0]));
}

static int count_bodies(tw_handle world, tw_handle nested) {
  int count = 0;
  for (tw_entity entity = TW_NO_ENTITY; SOME(tw_next_entity(world, "Body", &entity)); count++)
    if (nested) count_bodies(nested, 0);
  return count;
}

static void loops_over_two_rewinds_nest(const Rig *rig) {
  const tw_entity newcomer = spawn(rig->server, TW_IN(Body, &(Body){.secret = 0}));
  tw_tick tick;
  tw_handle now, past;
  OK(tw_begin_tick(rig->server, &tick));
  OK(tw_rewind(rig->server, newcomer, &now));
  OK(tw_rewind(rig->server, shooter, &past));
  EXPECT(count_bodies(past, 0) == 2 && count_bodies(now, 0) == 3);
  EXPECT(count_bodies(now, past) == 3 && count_bodies(past, now) == 2);
  OK(tw_end_tick(rig->server));
}

static bool sees_runner(const Rig *rig) {
  tw_entity_info info;
  run(rig, 60);
  return SOME(tw_get_entity_info(rig->clients[1], runner, &info));
}

static void interest(const Rig *rig) {
  const tw_client watcher = rig->ids[1];
  OK(tw_allow(rig->server, runner, "Body", watcher, true));
  EXPECT(sees_runner(rig) && body_of(rig->clients[1], runner).secret == 5);
  OK(tw_set_room(rig->server, runner, 4));
  EXPECT(!sees_runner(rig));
  OK(tw_set_in_room(rig->server, watcher, 4, true));
  EXPECT(sees_runner(rig));
  OK(tw_set_view_distance(rig->server, TW_NO_CLIENT, 20));
  EXPECT(!sees_runner(rig));
  OK(tw_follow(rig->server, watcher, runner));
  EXPECT(sees_runner(rig));
  OK(tw_set_visibility(rig->server, runner, watcher, TW_HIDDEN));
  EXPECT(!sees_runner(rig));
  OK(tw_set_visibility(rig->server, runner, watcher, TW_VISIBLE_NEARBY));
  EXPECT(sees_runner(rig));

  OK(tw_change_map(rig->server, "caves"));
  SAME(await(rig, rig->clients[1], TW_MAP_CHANGED).name, "caves");
  EXPECT(!sees_runner(rig));
  OK(tw_map_loaded(rig->clients[1]));
  EXPECT(await(rig, rig->server, TW_MAP_LOADED).client == watcher);
}

int main(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  rig.step = step;
  const tw_handle first = join(&rig, &protocol), second = join(&rig, &protocol);
  runner = spawn(rig.server, TW_IN(Body, &(Body){.secret = 5}));
  shooter = spawn(rig.server, TW_IN(Body, &(Body){.secret = 0}));
  OK(tw_control(rig.server, runner, rig.ids[0]));
  OK(tw_control(rig.server, shooter, rig.ids[1]));
  run(&rig, 120);
  play(&rig, first, second);
  the_clock_and_control(&rig, first);
  loops_over_two_rewinds_nest(&rig);
  interest(&rig);
  finish(&rig);
}
