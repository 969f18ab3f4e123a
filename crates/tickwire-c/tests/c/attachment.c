// Entities that ride on others, and their poses in a world, a view, a rewind and an estimate.
#include "bodies.h"

#define QUARTER_TURN 1.5707963f

static const tw_type types[] = {BODY_TYPES};
static const tw_protocol protocol = {.name = "attachment", TW_TYPES(types)};

static tw_entity train, crate, player, ferry;
static float crate_as_shot_at, crate_as_estimated;
static bool wants_to_board;

static tw_pose pose_of(tw_handle world, tw_entity entity) {
  tw_pose pose;
  OK(tw_get_pose(world, entity, &pose));
  return pose;
}

static tw_entity parent_of(tw_handle world, tw_entity child) {
  tw_entity parent;
  const bool has_one = SOME(tw_get_parent(world, child, &parent));
  EXPECT(has_one == (parent != TW_NO_ENTITY));
  return parent;
}

static int count_children(tw_handle world, tw_entity parent) {
  int count = 0;
  for (tw_entity it = TW_NO_ENTITY; SOME(tw_next_child(world, parent, &it)); count++) EXPECT(parent_of(world, it) == parent);
  return count;
}

static void step(tw_handle game, const tw_tick *tick) {
  tw_handle glimpse;
  tw_entity parent;
  OK(tick->is_authority ? tw_rewind(game, player, &glimpse) : tw_estimate(game, &glimpse));
  *(tick->is_authority ? &crate_as_shot_at : &crate_as_estimated) = pose_of(glimpse, crate).position[0];
  FAILS(TW_ERROR_NOT_ALLOWED, "use `tw_get_pose`", tw_get_parent(glimpse, crate, &parent));
  if (wants_to_board && input_of(game, player) > 0) OK(tw_attach(game, player, ferry));
  move_bodies(game, tick);
}

static void mistakes(const Rig *rig) {
  const tw_handle server = rig->server, client = rig->clients[0];
  tw_entity nowhere;
  tw_pose pose;
  OK(tw_spawn(server, TW_NO_ENTITY, &nowhere));
  NONE(tw_get_pose(server, nowhere, &pose));
  NONE(tw_get_pose(server, 999, &pose));
  EXPECT(parent_of(server, 999) == TW_NO_ENTITY && count_children(server, 999) == 0);
  FAILS(TW_ERROR_ARGUMENT, "position", tw_attach(server, nowhere, train));
  FAILS(TW_ERROR_ARGUMENT, "attached to itself", tw_attach(server, train, crate));
  FAILS(TW_ERROR_ENTITY, "not in the world", tw_attach(server, crate, TW_NO_ENTITY));
  FAILS(TW_ERROR_ENTITY, "not in the world", tw_detach(server, 999));
  FAILS(TW_ERROR_NOT_ALLOWED, "no tick", tw_attach(client, player, train));
  FAILS(TW_ERROR_NOT_ALLOWED, "only be read", tw_detach(view_of(client), crate));
  FAILS(TW_ERROR_NOT_ALLOWED, "a server or a client", tw_get_pose(rig->network, crate, &pose));
  FAILS(TW_ERROR_ARGUMENT, "`pose` is null", tw_get_pose(server, crate, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`parent` is null", tw_get_parent(server, crate, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`child` is null", tw_next_child(server, train, NULL));
}

int main(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  const tw_handle server = rig.server, client = join_cleanly(&rig, &protocol, (tw_options){0});
  train = spawn(server, TW_IN(Body, &(Body){.at = {100, 0}, .angle = QUARTER_TURN, .speed = 1}));
  crate = spawn_body(&rig, 100, 4, 0), ferry = spawn_body(&rig, 0, 20, 0), player = spawn_player(&rig, 0, 0, 0);
  const tw_entity barrel = spawn_body(&rig, 100, 8, 0);
  run(&rig, 60);
  EXPECT(count_changes(client, TW_PARENT_CHANGED, crate) == 0);

  OK(tw_attach(server, crate, train));
  OK(tw_attach(server, barrel, train));
  NEAR(body_of(server, crate).at[0], 4, 0.01);
  NEAR(body_of(server, crate).at[1], 0, 0.01);
  NEAR(pose_of(server, crate).angle, 0, 0.01);
  NEAR(pose_of(server, train).angle, QUARTER_TURN, 0.01);
  NEAR(pose_of(server, train).rotation[2], sqrt(0.5), 0.01);
  rig.step = step;
  run(&rig, 120);
  EXPECT(count_changes(client, TW_PARENT_CHANGED, crate) == 1);
  view_of(client);
  EACH_FRAME(&rig, 60) {
    const tw_handle worlds[] = {server, client, view_of(client)};
    for (size_t index = 0; index < TW_COUNT(worlds); index++) {
      const tw_handle world = worlds[index];
      EXPECT(parent_of(world, crate) == train && count_children(world, train) == 2);
      NEAR(pose_of(world, crate).position[0], body_of(world, train).at[0], 0.01);
      NEAR(pose_of(world, crate).position[1], 4, 0.01);
    }
    const float truth = pose_of(server, crate).position[0];
    if (frame > 20) EXPECT(crate_as_estimated > truth && crate_as_shot_at < truth - 5 && crate_as_shot_at > truth - 20);
  }
  mistakes(&rig);

  wants_to_board = true;
  OK(tw_set_input(client, TW_IN(Controls, &(Controls){0.125})));
  run(&rig, 2);
  EXPECT(parent_of(server, player) == TW_NO_ENTITY);
  EACH_FRAME(&rig, 60) {
    EXPECT(parent_of(client, player) == ferry && body_of(client, player).at[1] == -20);
    NEAR(pose_of(view_of(client), player).position[1], 0, 0.01);
  }
  EXPECT(parent_of(server, player) == ferry);

  const float left_at = pose_of(server, crate).position[0];
  for (tw_entity it = TW_NO_ENTITY; SOME(tw_next_child(server, train, &it));) OK(tw_detach(server, it));
  EACH_FRAME(&rig, 30) NEAR(body_of(server, crate).at[0], left_at, 0.01);
  EXPECT(count_changes(client, TW_PARENT_CHANGED, crate) == 1 && count_children(client, train) == 0);
  finish(&rig);
}
