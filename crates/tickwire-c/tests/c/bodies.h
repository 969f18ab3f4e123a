// A small game that several tests share: bodies that move at their speed, and by their player's input.
#pragma once

#include "test.h"

typedef struct { float run; } Controls;
typedef struct { float at[2], angle, speed; } Body;

static const tw_field controls_fields[] = {TW_FIELD(Controls, run, TW_F32)};
static const tw_field body_fields[] = {TW_FIELD(Body, at, TW_F32, .count = 2, .step = 0.125, .flags = TW_POSITION),
                                       TW_FIELD(Body, angle, TW_F32, .flags = TW_RADIANS),
                                       TW_FIELD(Body, speed, TW_F32, .step = 0.125)};
#define BODY_TYPES TW_TYPE(Controls, controls_fields, TW_INPUT), TW_TYPE(Body, body_fields, TW_COMPONENT)

// Each frame's checks go in the body of this loop.
#define EACH_FRAME(rig, frames) for (int frame = 0; frame < (frames) && (run(rig, 1), true); frame++)

static inline Body body_of(tw_handle world, tw_entity entity) {
  Body body;
  OK(tw_get(world, entity, TW_OUT(Body, &body)));
  return body;
}

static inline tw_entity spawn_body(const Rig *rig, float x, float y, float speed) {
  return spawn(rig->server, TW_IN(Body, &(Body){.at = {x, y}, .speed = speed}));
}

static inline void push(tw_handle game, tw_entity entity, float x, float y) {
  Body body = body_of(game, entity);
  body.at[0] += x, body.at[1] += y;
  OK(tw_set(game, entity, TW_IN(Body, &body)));
}

static inline tw_entity_info info_of(tw_handle game, tw_entity entity) {
  tw_entity_info info;
  OK(tw_get_entity_info(game, entity, &info));
  return info;
}

static inline tw_stats stats_of(tw_handle client) {
  tw_stats stats;
  OK(tw_get_stats(client, TW_NO_CLIENT, &stats));
  return stats;
}

static inline tw_handle view_of(tw_handle client) {
  tw_handle view;
  OK(tw_view(client, &view));
  return view;
}

static inline float input_of(tw_handle game, tw_entity entity) {
  Controls controls = {0};
  SOME(tw_get(game, entity, TW_OUT(Controls, &controls)));
  return controls.run;
}

static inline void move_bodies(tw_handle game, const tw_tick *tick) {
  (void)tick;
  for (tw_entity it = TW_NO_ENTITY; SOME(tw_next_entity(game, "Body", &it));)
    if (info_of(game, it).is_simulated) push(game, it, body_of(game, it).speed + input_of(game, it), 0);
}

static inline int count_changes(tw_handle client, tw_change_kind kind, tw_entity entity) {
  int count = 0;
  for (tw_change change; SOME(tw_poll_change(client, &change));) count += change.kind == kind && change.entity == entity;
  return count;
}

// A client on a link that loses nothing, so that every correction is the test's own doing. It has begun to tick.
static inline tw_handle join_cleanly(Rig *rig, const tw_protocol *protocol, tw_options options) {
  const tw_handle client = begin_join(rig, protocol, options);
  OK(tw_set_link(rig->network, client, 40, 0, 0));
  await(rig, client, TW_CONNECTED);
  rig->ids[rig->client_count - 1] = await(rig, rig->server, TW_JOINED).client;
  OK(tw_set_input(client, TW_IN(Controls, &(Controls){0})));
  return client;
}

static inline tw_entity spawn_player(const Rig *rig, size_t client, float x, float y) {
  const tw_entity player = spawn_body(rig, x, y, 0);
  OK(tw_control(rig->server, player, rig->ids[client]));
  return player;
}
